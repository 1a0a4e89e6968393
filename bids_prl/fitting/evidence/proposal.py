"""Draws of the population's parameters for importance sampling, from distributions fitted to the posterior."""

import numpy as np
from scipy import stats

from bids_prl.fitting.hierarchy.posterior import Posterior, pooled

_TAILS = 10
_WIDE = 0.25


class PopulationProposal:
    """Each group's means and sds are a part, and the slopes are the last. Given those, the others are independent.

    An sd is drawn as its square root: where zero is plausible, its log has a long tail that no t would match.
    """

    def __init__(self, posterior: Posterior) -> None:
        model, draws = posterior.model, pooled(posterior.population).copy()
        self.groups, self._shape, self._sd_rows = len(model.groups.cells), draws.shape[1:], model.sd_rows
        self.part_of_row = np.full(model.population_rows, self.groups)
        self.part_of_row[model.cohort.cell] = model.groups.cell
        self.part_of_row[model.sd_rows] = np.tile(np.arange(self.groups), model.levels)
        draws[:, model.sd_rows] = np.exp(draws[:, model.sd_rows] / 2)
        *own, slopes = (draws[:, self.part_of_row == part].reshape(len(draws), -1) for part in range(self.groups + 1))
        self._slopes = _Mixture(slopes) if slopes.size else None
        self._regressions = [np.linalg.lstsq(slopes - slopes.mean(axis=0), values)[0] for values in own]
        self._residuals = [_Mixture(values - slopes @ b) for values, b in zip(own, self._regressions, strict=True)]

    def draw(self, batches: int, batch: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points of shape (draw, row, parameter), and log densities (draw, part). A batch shares its slopes."""
        count, parts = batches * batch, self.part_of_row
        points, densities = np.empty((count, *self._shape)), np.zeros((count, self.groups + 1))
        slopes = np.zeros((count, 0))
        if self._slopes:
            slopes, densities[:, -1] = (each.repeat(batch, axis=0) for each in self._slopes.draw(batches, rng))
            points[:, parts == self.groups] = slopes.reshape(count, -1, self._shape[1])
        for group, (regression, mixture) in enumerate(zip(self._regressions, self._residuals, strict=True)):
            residuals, densities[:, group] = mixture.draw(count, rng)
            points[:, parts == group] = (residuals + slopes @ regression).reshape(count, -1, self._shape[1])
        roots = points[:, self._sd_rows]
        jacobians = np.where(roots > 0, np.log(np.abs(roots) / 2), np.inf)  # a negative root gets no weight
        densities[:, :-1] += jacobians.reshape(count, -1, self.groups, self._shape[1]).sum(axis=(1, 3))
        points[:, self._sd_rows] = np.log(roots**2)
        return points, densities


class _Mixture:
    """A t fitted to the posterior, and a wider one that reaches the posteriors that lack one person."""

    def __init__(self, draws: np.ndarray) -> None:
        mean, covariance = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
        # Correlations shrink where there are few draws for so many dimensions. A stuck chain leaves them singular.
        shrinkage = min(len(mean) / len(draws), 1)
        covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance) + 1e-6)
        self._fitted = stats.multivariate_t(mean, covariance * (_TAILS - 2) / _TAILS, df=_TAILS)
        self._wide = stats.multivariate_t(mean, covariance * (1 + 8 / len(mean)), df=_TAILS / 2)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws in rows, and their log densities."""
        fitted, wide = (each.rvs(count, random_state=rng).reshape(count, -1) for each in (self._fitted, self._wide))
        x = np.where(rng.random((count, 1)) < _WIDE, wide, fitted)
        return x, np.logaddexp(np.log(1 - _WIDE) + self._fitted.logpdf(x), np.log(_WIDE) + self._wide.logpdf(x))
