"""The hidden Markov models of Lesage et al. (2017), eAppendix 1.4.2.

`belief` is the probability that the latest choice was the correct one, and `streak` how often in a row it was made.
"""

from collections.abc import Sequence

from sympy import Expr, Max, exp

from bids_prl.learners.learner import Learner, Names, Parameter, State, Trial

PARAMETERS = (
    Parameter("p_reversal", "beta", (1.2, 3.6)),
    Parameter("threshold", "normal", (0.5, 0.25), spread=0.25),
    Parameter("beta", "gamma", (2, 0.2)),
)
DELAY_WEIGHT = Parameter("delay_weight", "gamma", (1, 5))
CONSTANTS = (("win_correct", 0.75), ("win_incorrect", 0.25))

_TRIALS_WITHOUT_REVERSAL = 4


def initial(p: Names, options: int) -> State:
    return {"belief": 0.5} | ({"streak": 0} if hasattr(p, "delay_weight") else {})


def utilities(p: Names, state: Names, trial: Trial) -> Sequence[Expr]:
    belief = state.belief
    if hasattr(p, "delay_weight"):  # the discount enters the choice, and is not carried forward
        belief *= exp(-p.delay_weight * Max(state.streak - _TRIALS_WITHOUT_REVERSAL, 0))
    return [same * p.beta * (p.threshold - (1 - belief)) for same in trial.same_stimulus]


def prior_correct(p: Names, state: Names, trial: Trial) -> Expr:
    if_stayed = state.belief + p.p_reversal * (1 - 2 * state.belief)
    stayed = trial.of_chosen(trial.same_stimulus)
    return stayed * if_stayed + (1 - stayed) * (1 - if_stayed)


def update(p: Names, state: Names, trial: Trial) -> State:
    def likelihood(win: float) -> Expr:
        return trial.outcome * win + (1 - trial.outcome) * (1 - win)

    prior = prior_correct(p, state, trial)
    correct, incorrect = likelihood(p.win_correct) * prior, likelihood(p.win_incorrect) * (1 - prior)
    streak = {"streak": 1 + trial.of_chosen(trial.same_stimulus) * state.streak} if hasattr(p, "delay_weight") else {}
    return {"belief": correct / (correct + incorrect)} | streak


def values(p: Names, state: Names, trial: Trial) -> dict[str, Expr]:
    prior = prior_correct(p, state, trial)
    return {"chosen_value": prior * p.win_correct + (1 - prior) * p.win_incorrect}


LEARNERS = tuple(
    Learner(name, parameters, initial, utilities, update, values, CONSTANTS, options=2)
    for name, parameters in (("hmm1", PARAMETERS), ("hmm2", (*PARAMETERS, DELAY_WEIGHT)))
)
