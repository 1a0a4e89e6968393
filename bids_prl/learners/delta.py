"""Delta-rule learners: models 1 to 6 of Zühlsdorff et al. (2023), with the priors of their Table 1."""

from types import SimpleNamespace

from sympy import Expr, S

from bids_prl.learners.learner import Learner, Parameter, State, Trial

ALPHA = Parameter("alpha", "beta", (1.2, 1.2))
ALPHA_REW = Parameter("alpha_rew", "beta", (1.2, 1.2))
ALPHA_PUN = Parameter("alpha_pun", "beta", (1.2, 1.2))
BETA = Parameter("beta", "gamma", (4.82, 0.88))
KAPPA_STIM = Parameter("kappa_stim", "normal", (0.0, 1.0))
KAPPA_SIDE = Parameter("kappa_side", "normal", (0.0, 1.0))


def initial(p: SimpleNamespace, options: int) -> State:
    return [S.Half] * options


def utilities(p: SimpleNamespace, q: State, trial: Trial) -> list[Expr]:
    kappa_stim, kappa_side = getattr(p, "kappa_stim", 0), getattr(p, "kappa_side", 0)
    return [
        p.beta * value + kappa_stim * stimulus + kappa_side * side
        for value, stimulus, side in zip(q, trial.same_stimulus, trial.same_side, strict=True)
    ]


def learn(rate: Expr, q: State, trial: Trial) -> State:
    return [value + chosen * rate * (trial.outcome - value) for value, chosen in zip(q, trial.chosen, strict=True)]


def one_rate(p: SimpleNamespace, q: State, trial: Trial) -> State:
    return learn(p.alpha, q, trial)


def two_rates(p: SimpleNamespace, q: State, trial: Trial) -> State:
    return learn(trial.outcome * p.alpha_rew + (1 - trial.outcome) * p.alpha_pun, q, trial)


def values(p: SimpleNamespace, q: State, trial: Trial) -> dict[str, Expr]:
    chosen_value = sum(value * chosen for value, chosen in zip(q, trial.chosen, strict=True))
    return {"chosen_value": chosen_value, "prediction_error": trial.outcome - chosen_value}


DUAL = (ALPHA_REW, ALPHA_PUN, BETA)
LEARNERS = (
    Learner("delta", (ALPHA, BETA), initial, utilities, one_rate, values),
    Learner("deltaStim", (ALPHA, BETA, KAPPA_STIM), initial, utilities, one_rate, values),
    Learner("dual", DUAL, initial, utilities, two_rates, values),
    Learner("dualStim", (*DUAL, KAPPA_STIM), initial, utilities, two_rates, values),
    Learner("dualSide", (*DUAL, KAPPA_SIDE), initial, utilities, two_rates, values),
    Learner("dualStimSide", (*DUAL, KAPPA_STIM, KAPPA_SIDE), initial, utilities, two_rates, values),
)
