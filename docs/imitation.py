"""Value shaping (Najar et al. 2020): a demonstrator's choice counts as a win for that option."""

from bids_prl import Learner, Parameter


def initial(p, options):
    return {"q": [0, 0]}  # the authors' scale, on which a loss is -1 and a win 1


def utilities(p, state, trial):
    return [p.beta * (q + p.kappa * same) for q, same in zip(state.q, trial.same_stimulus, strict=True)]


def towards(state, trial, rate, target):
    """The other option learns the opposite."""
    return {"q": [q + rate * ((2 * c - 1) * target - q) for q, c in zip(state.q, trial.chosen, strict=True)]}


PARAMETERS = [
    Parameter("alpha", "beta", (1.1, 1.1), label="private learning rate"),
    Parameter("imitation", "beta", (1.1, 1.1), label="imitation rate"),
    Parameter("beta", "gamma", (1.2, 0.2), label="inverse temperature"),
    Parameter("kappa", "normal", (0, 1), label="stickiness"),
]
LEARNER = Learner(
    "valueShaping", PARAMETERS, initial, utilities, options=2,
    update=lambda p, state, trial: towards(state, trial, p.alpha, 2 * trial.outcome - 1),
    without_feedback=lambda p, state, trial: towards(state, trial, p.imitation * trial.forced, 1),
    values=lambda p, state, trial: {"chosen_value": (1 + trial.of_chosen(state.q)) / 2},
)  # fmt: skip
