"""Point estimates for each person and session, from their own choices alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize

from bids_prl.behavior.choices import Choices
from bids_prl.behavior.exclusions import Exclusion
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.priors import log_prior, prior_of
from bids_prl.fitting.settings import FitSettings
from bids_prl.fitting.trialwise import Regressors
from bids_prl.learners import Learner
from bids_prl.runtime.threads import parallel_map

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

STARTS = 10
ERRATIC_SDS = 10  # an estimate this many prior standard deviations from the prior mean has run away

_MARGIN = 1e-6
_LIMIT_SDS = 100
_STEP = 1e-6


@dataclass(frozen=True)
class IndividualFit:
    learner: Learner
    choices: Choices
    estimates: np.ndarray  # (unit, parameter); NaN where the objective is undefined
    errors: np.ndarray
    goodness: pd.DataFrame  # by unit: trials, nll, bic, erratic, excluded

    @property
    def score(self) -> dict[str, Any]:
        """This model's part in a comparison."""
        return {
            "model": self.learner.name,
            "parameters": len(self.learner.parameters),
            "explains": self.learner.observation.explains,
            "goodness": self.goodness.to_dict("list"),
        }

    @property
    def usable(self) -> bool:
        return bool(self.goodness["excluded"].isna().any())

    @property
    def exclusions(self) -> list[Exclusion]:
        reasons = self.goodness["excluded"].dropna()
        return [
            Exclusion(str(who[0]), "behavior", f"{self.learner.name} of {'_'.join(map(str, who))}", reason)
            for who, reason in zip(self.choices.units.loc[reasons.index].to_numpy(), reasons, strict=True)
        ]

    @property
    def regressors(self) -> Regressors:
        usable = self.goodness[["excluded"]].isna().to_numpy()
        return Regressors(self.learner, self.choices, np.where(usable, self.estimates, np.nan)[None])

    def tables(self) -> dict[str, pd.DataFrame]:
        names = pd.DataFrame({"parameter": self.learner.parameter_names})
        table = self.goodness[[*self.choices.units, "erratic"]].merge(names, how="cross")
        table = table.assign(mean=self.estimates.ravel(), sd=self.errors.ravel(), erratic=table.pop("erratic"))
        return {"parameters": table.dropna(subset="mean"), "goodness": self.goodness}

    def describe(self) -> str:
        return f"mean BIC {self.goodness['bic'].mean():.3f}; {self.goodness['erratic'].sum()} erratic"


def fit_individuals(learner: Learner, choices: Choices, settings: FitSettings) -> IndividualFit:
    search = _Search(learner)
    width = len(learner.parameters)

    def fit(unit: int) -> tuple[np.ndarray, np.ndarray, int, float]:
        own = choices.of_unit(unit)
        loss = _balanced_loss(learner, own) if settings.objective == "lesage" else _loss(Likelihood(learner, own))
        estimate, error = np.full((2, width), np.nan)
        if loss is None:
            return estimate, error, own.free.sum(), np.nan
        objective = search.with_prior(loss) if settings.objective == "map" else loss
        estimate = search.minimum(objective)
        if settings.objective != "lesage":
            error = search.laplace_errors(objective, estimate)
        return estimate, error, own.free.sum(), loss(estimate)[0]

    results = parallel_map(fit, range(len(choices.units)), 1, settings.label(f"{learner.name}: fitting"))
    estimates, errors, trials, nll = map(np.array, zip(*results, strict=True))
    erratic = (np.abs(estimates - search.means) > ERRATIC_SDS * search.sds).any(axis=1)
    penalty = width * np.log(trials) / (trials if settings.objective == "lesage" else 1)
    reasons = {
        "Lesage's objective is undefined without both a stay and a shift": np.isnan(nll),
        "the estimates are erratic": erratic & (settings.erratic == "exclude"),
    }
    excluded = pd.Series(np.select(list(reasons.values()), list(reasons), ""), dtype="str").replace("", None)
    goodness = choices.units.assign(trials=trials, nll=nll, bic=2 * nll + penalty, erratic=erratic, excluded=excluded)
    return IndividualFit(learner, choices, estimates, errors, goodness)


def _loss(likelihood: Likelihood) -> Objective:
    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = likelihood.with_gradient(x[None])
        return -value[0], -gradient[0]

    return loss


def _balanced_loss(learner: Learner, choices: Choices) -> Objective | None:
    """Lesage's equation 8: the mean loss of stays plus the mean loss of shifts."""
    repeats = np.array([choices.inputs[f"same_stimulus_{k}"] for k in range(choices.options)], bool) & choices.free
    stays = (repeats & np.array([choices.inputs[f"chosen_{k}"] for k in range(choices.options)], bool)).any(axis=0)
    shifts = repeats.any(axis=0) & ~stays
    if not (stays.any() and shifts.any()):
        return None
    parts = [(_loss(Likelihood(learner, choices, scored)), scored.sum()) for scored in (stays, shifts)]

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        total = np.sum([np.append(*part(x)) / count for part, count in parts], axis=0)
        return total[0], total[1:]

    return loss


class _Search:
    """Bounded L-BFGS on the natural scale, from starts that depend on the priors alone."""

    def __init__(self, learner: Learner) -> None:
        priors = [prior_of(parameter) for parameter in learner.parameters]
        self.means, self.sds = np.array([(prior.mean(), prior.std()) for prior in priors]).T
        low, high = np.array([prior.support() for prior in priors]).T
        self.low = np.maximum(low + _MARGIN, self.means - _LIMIT_SDS * self.sds)
        self.high = np.minimum(high - _MARGIN, self.means + _LIMIT_SDS * self.sds)
        quantiles = 0.02 + 0.96 * stats.qmc.LatinHypercube(len(priors), scramble=False, seed=0).random(STARTS)
        self.starts = np.column_stack([prior.ppf(column) for prior, column in zip(priors, quantiles.T, strict=True)])
        self._parameters = learner.parameters

    def with_prior(self, loss: Objective) -> Objective:
        def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = loss(x)
            terms, slopes = zip(*map(log_prior, self._parameters, x.tolist()), strict=True)
            return value - sum(terms), gradient - slopes

        return objective

    def minimum(self, objective: Objective) -> np.ndarray:
        def scaled(u: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = objective(u * self.sds)
            return value, gradient * self.sds

        bounds = np.column_stack([self.low, self.high]) / self.sds[:, None]
        settings = {"jac": True, "method": "L-BFGS-B", "bounds": bounds, "options": {"ftol": 1e-11}}
        ends = [minimize(scaled, start / self.sds, **settings) for start in self.starts]
        return min(ends, key=lambda end: end.fun if np.isfinite(end.fun) else np.inf).x * self.sds

    def laplace_errors(self, objective: Objective, x: np.ndarray) -> np.ndarray:
        """From the curvature or, for an estimate at a bound, the slope. No error exceeds the range searched."""
        slope, steps = objective(x)[1], np.where(x + _STEP < self.high, _STEP, -_STEP)
        hessian = np.array([objective(x + step)[1] - slope for step in np.diag(steps)]) / steps[:, None]
        free = (x - _STEP > self.low) & (x + _STEP < self.high)
        at_bound = np.diag(slope**2 + np.maximum(np.diag(hessian), 0))
        hessian = np.where(np.outer(free, free), (hessian + hessian.T) / 2, at_bound)
        curvatures, axes = np.linalg.eigh(hessian * np.outer(self.sds, self.sds))
        return np.minimum(
            np.sqrt(axes**2 @ (1 / np.maximum(curvatures, _LIMIT_SDS**-2))) * self.sds, self.high - self.low
        )
