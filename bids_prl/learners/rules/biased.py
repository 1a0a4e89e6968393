"""The Rescorla-Wagner model of Lesage et al. (2017), eAppendix 1.4.1. A positive bias favours the second option."""

from collections.abc import Sequence

from sympy import Expr

from bids_prl.learners.learner import Learner, Names, Parameter, Trial
from bids_prl.learners.rules import delta

BIAS = Parameter("bias", "normal", (0, 0.25), spread=0.25)


def utilities(p: Names, state: Names, trial: Trial) -> Sequence[Expr]:
    return [p.beta * state.q[0], p.beta * (state.q[1] + p.bias)]


LEARNERS = (Learner("rwBias", (delta.ALPHA, delta.BETA, BIAS), delta.initial, utilities, delta.update, options=2),)
