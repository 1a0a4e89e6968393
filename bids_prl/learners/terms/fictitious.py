"""Of two options, the one that was passed over learns the opposite, and just as fast (Gläscher et al. 2009)."""

from sympy import Expr

from bids_prl.learners.learner import Names
from bids_prl.learners.terms.counterfactual import Counterfactual


class Fictitious(Counterfactual):
    parameters = ()
    options = 2

    def weight(self, p: Names) -> Expr:
        return 1
