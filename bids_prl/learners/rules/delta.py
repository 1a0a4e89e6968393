"""Delta-rule learners: models 1 to 6 of Zühlsdorff et al. (2023), with the priors of their Table 1."""

from collections.abc import Sequence

from sympy import Expr

from bids_prl.learners.learner import Learner, Names, Parameter, State, Trial

ALPHA = Parameter("alpha", "beta", (1.2, 1.2))
ALPHA_REW = Parameter("alpha_rew", "beta", (1.2, 1.2))
ALPHA_PUN = Parameter("alpha_pun", "beta", (1.2, 1.2))
BETA = Parameter("beta", "gamma", (4.82, 0.88))
KAPPA_STIM = Parameter("kappa_stim", "normal", (0, 1))
KAPPA_SIDE = Parameter("kappa_side", "normal", (0, 1))
DUAL = (ALPHA_REW, ALPHA_PUN, BETA)


def initial(p: Names, options: int) -> State:
    return {"q": [0.5] * options}


def utilities(p: Names, state: Names, trial: Trial) -> Sequence[Expr]:
    kappa_stim, kappa_side = getattr(p, "kappa_stim", 0), getattr(p, "kappa_side", 0)
    return [
        p.beta * q + kappa_stim * stimulus + kappa_side * side
        for q, stimulus, side in zip(state.q, trial.same_stimulus, trial.same_side, strict=True)
    ]


def learning_rate(p: Names, trial: Trial) -> Expr:
    return p.alpha if hasattr(p, "alpha") else trial.outcome * p.alpha_rew + (1 - trial.outcome) * p.alpha_pun


def update(p: Names, state: Names, trial: Trial) -> State:
    rate = learning_rate(p, trial)
    return {"q": [q + chosen * rate * (trial.outcome - q) for q, chosen in zip(state.q, trial.chosen, strict=True)]}


LEARNERS = (
    Learner("delta", (ALPHA, BETA), initial, utilities, update),
    Learner("deltaStim", (ALPHA, BETA, KAPPA_STIM), initial, utilities, update),
    Learner("dual", DUAL, initial, utilities, update),
    Learner("dualStim", (*DUAL, KAPPA_STIM), initial, utilities, update),
    Learner("dualSide", (*DUAL, KAPPA_SIDE), initial, utilities, update),
    Learner("dualStimSide", (*DUAL, KAPPA_STIM, KAPPA_SIDE), initial, utilities, update),
)
