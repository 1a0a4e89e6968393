"""One trial table and one method, ready for any learner."""

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import encode_choices
from bids_prl.cohort import Cohort
from bids_prl.errors import DataError, UsageError
from bids_prl.fitting.hierarchical_fit import HierarchicalFit, fit_hierarchy
from bids_prl.fitting.hierarchy import Hierarchy
from bids_prl.fitting.individual_fit import IndividualFit, fit_individuals, prior_of
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.method import Method
from bids_prl.learners import Learner

Fit = HierarchicalFit | IndividualFit


class Fitter:
    def __init__(self, trials: pd.DataFrame, cohort: Cohort, method: Method) -> None:
        self.method = method
        self.choices = encode_choices(trials, method.reset, by_session=method.pooling == "none" or bool(cohort.within))
        self.cohort = cohort.select(self.choices.units)
        if method.pooling != "none" and not self.cohort.person.any():
            raise DataError(
                f"There are events of {self.cohort.table['participant_id'][0]} alone, and one person is not a cohort. "
                "Fetch everyone's events, give the cohort's fit with --fit-dir, or use pooling = \"none\"."
            )

    def hierarchy(self, learner: Learner) -> Hierarchy:
        return Hierarchy(Likelihood(learner, self.choices), self.cohort, self.method.scale)

    def fit(self, learner: Learner) -> Fit:
        typical = np.tile(
            [prior_of(parameter).mean() for parameter in learner.parameters], (len(self.choices.units), 1)
        )
        if not np.isfinite(np.column_stack(Likelihood(learner, self.choices).with_gradient(typical))).all():
            raise UsageError(
                f"The likelihood of {learner.name} is not finite at the means of its priors. Look in its equations "
                "for a division by zero, or the log or root of a negative number."
            )
        if self.method.pooling == "none":
            return fit_individuals(learner, self.choices, self.method)
        return fit_hierarchy(self.hierarchy(learner), self.method)
