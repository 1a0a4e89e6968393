"""For the trust game of ds003745: one belief that the partner reciprocates, whatever sum is at stake."""

from bids_prl import Learner, Parameter

SUMS = (0, 2, 4, 8)  # the options, in the order of their labels


def initial(p, options):
    return {"trust": p.start}


def utilities(p, state, trial):
    return [p.beta * invested / 8 * (p.worth * state.trust - 1) for invested in SUMS]


def update(p, state, trial):
    return {"trust": state.trust + p.alpha * (trial.outcome - state.trust)}


def values(p, state, trial):
    return {"chosen_value": state.trust, "stakes": trial.cHigh - trial.cLow}


PARAMETERS = [
    Parameter("alpha", "beta", (1.2, 1.2), label="learning rate"),
    Parameter("start", "beta", (2, 2), label="first trust"),
    Parameter("worth", "gamma", (6, 3), 0.5, "worth of reciprocity", "What a dollar returns. In money it is 1.5."),
    Parameter("beta", "gamma", (4.82, 0.88), label="inverse temperature"),
]
LEARNER = Learner("trust", PARAMETERS, initial, utilities, update, values, options=4)
