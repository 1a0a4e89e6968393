"""Delta rules in which the other option learns the opposite outcome, at the same rate."""

from bids_prl.learners.learner import Learner, Names, State, Trial
from bids_prl.learners.rules import delta


def update(p: Names, state: Names, trial: Trial) -> State:
    rate = delta.learning_rate(p, trial)
    targets = [chosen * trial.outcome + (1 - chosen) * (1 - trial.outcome) for chosen in trial.chosen]
    return {"q": [q + rate * (target - q) for q, target in zip(state.q, targets, strict=True)]}


LEARNERS = tuple(
    Learner(name, (*parameters, delta.KAPPA_STIM), delta.initial, delta.utilities, update, options=2)
    for name, parameters in (("fictitious", (delta.ALPHA, delta.BETA)), ("dualFictitious", delta.DUAL))
)
