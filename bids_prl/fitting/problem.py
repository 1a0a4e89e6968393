"""One trial table and one method, ready for any learner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import encode_choices
from bids_prl.behavior.cohort import Cohort
from bids_prl.codegen.kernel import kernel_source
from bids_prl.config.study import MODEL_SETS
from bids_prl.errors import DataError, UsageError
from bids_prl.fitting.checks.identifiability import require_identifiable
from bids_prl.fitting.hierarchy.fit import HierarchicalFit, fit_hierarchy, sample_hierarchy
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.posterior import Posterior
from bids_prl.fitting.individual_fit import IndividualFit, fit_individuals
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.priors import prior_of
from bids_prl.fitting.settings import FitSettings
from bids_prl.learners import Learner, write_out

Fit = HierarchicalFit | IndividualFit

_COPIES = 8


class FitProblem:
    def __init__(self, trials: pd.DataFrame, cohort: Cohort, settings: FitSettings) -> None:
        self.settings = settings
        self.choices = encode_choices(
            trials, settings.reset, by_session=settings.pooling == "none" or bool(cohort.within)
        )
        self.cohort = cohort.select(self.choices.units)
        if settings.pooling != "none" and not self.cohort.person.any():
            raise DataError(
                f"There are events of {self.cohort.table['participant_id'][0]} alone, and one person is not a cohort. "
                "Fetch everyone's events, give the cohort's fit with --fit-dir, or use pooling = \"none\"."
            )

    def memory(self, learners: Sequence[Learner]) -> int:
        """Roughly the most bytes that one fit holds: its draws, in the several forms that they pass through."""
        draws = self.settings.sampling.chains * self.settings.sampling.draws if self.settings.pooling != "none" else 1
        return _COPIES * 8 * draws * len(self.choices.units) * max(len(learner.parameters) for learner in learners)

    def effort(self, learner: Learner) -> int:
        """A rough measure by which to order fits: the size of the kernel."""
        return len(kernel_source(write_out(learner, self.choices.form)))

    def likelihood(self, learner: Learner) -> Likelihood:
        likelihood, typical = Likelihood(learner, self.choices), [prior_of(p).mean() for p in learner.parameters]
        values, gradients = likelihood.with_gradient(np.tile(typical, (len(self.choices.units), 1)))
        if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
            raise UsageError(
                f"The likelihood of {learner.name} is not finite at the means of its priors. Look in its equations "
                "for a division by zero, or the log or root of a negative number."
            )
        return likelihood

    def check(self, learner: Learner, is_own: bool) -> None:
        """Before any long work. The default models suit every task, and what a user's file holds is their decision."""
        if learner.name not in MODEL_SETS["default"]:
            self.likelihood(learner)
            if not is_own:
                require_identifiable(learner, self.choices)

    def fit(self, learner: Learner, threads: int = 1) -> Fit:
        if self.settings.pooling == "none":
            self.likelihood(learner)
            return fit_individuals(learner, self.choices, self.settings)
        return fit_hierarchy(self._hierarchy(learner), self._with_threads(threads))

    def sample(self, learner: Learner, threads: int = 1) -> Posterior:
        """A hierarchical fit without its evidence."""
        return sample_hierarchy(self._hierarchy(learner), self._with_threads(threads))

    def _hierarchy(self, learner: Learner) -> Hierarchy:
        return Hierarchy(self.likelihood(learner), self.cohort, self.settings.scale, self.settings.variances)

    def _with_threads(self, threads: int) -> FitSettings:
        return replace(self.settings, sampling=replace(self.settings.sampling, threads=threads))
