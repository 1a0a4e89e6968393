"""A delta rule in which the options that were not chosen fade back towards 0.5."""

from bids_prl import Learner, Parameter


def initial(p, options):
    return {"q": [0.5] * options}


def utilities(p, state, trial):
    return [p.beta * q for q in state.q]


def update(p, state, trial):
    pairs = zip(state.q, trial.chosen, strict=True)
    return {"q": [q + c * p.alpha * (trial.outcome - q) + (1 - c) * p.decay * (0.5 - q) for q, c in pairs]}


PARAMETERS = [
    Parameter("alpha", "beta", (1.2, 1.2)),
    Parameter("decay", "beta", (1.2, 1.2)),
    Parameter("beta", "gamma", (4.82, 0.88)),
]
LEARNER = Learner("forgetful", PARAMETERS, initial, utilities, update)
