"""Experience-weighted attraction (Camerer and Ho 1999): model 7 of Zühlsdorff et al. (2023)."""

from bids_prl.learners.learner import Learner, Names, Parameter, State, Trial
from bids_prl.learners.rules import delta

PHI = Parameter("phi", "beta", (1.2, 1.2))
RHO = Parameter("rho", "beta", (1.2, 1.2))


def initial(p: Names, options: int) -> State:
    return {"q": [0] * options, "n": [0] * options}


def update(p: Names, state: Names, trial: Trial) -> State:
    experience = p.rho * trial.of_chosen(state.n) + 1
    value = (p.phi * trial.of_chosen(state.n) * trial.of_chosen(state.q) + trial.outcome) / experience
    return {
        "q": [q + chosen * (value - q) for q, chosen in zip(state.q, trial.chosen, strict=True)],
        "n": [n + chosen * (experience - n) for n, chosen in zip(state.n, trial.chosen, strict=True)],
    }


LEARNERS = (Learner("ewa", (PHI, RHO, delta.BETA), initial, delta.utilities, update),)
