"""Noise models of a run. Each sorts voxels into bins that share one of nilearn's regression models."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from nilearn.glm import ARModel, OLSModel

from bids_prl.glm.first_level.arma import GRID, ArmaModel, expected_autocorrelations
from bids_prl.glm.first_level.series import Series
from bids_prl.glm.first_level.smoothing import Smoother
from bids_prl.glm.voxels import blocks
from bids_prl.runtime.jit import compiled

NoiseModel = Literal["arma", "ar1", "ols"]

_LAGS = 6
_POOLING_FWHM = 6.0


def noise_bins(series: Series, design: np.ndarray, noise: NoiseModel) -> Iterator[tuple[OLSModel, np.ndarray]]:
    """Each bin's model and the positions of its voxels. `design` has full rank."""
    if noise == "ols":
        yield OLSModel(design), np.arange(len(series.voxels))
        return
    basis = np.linalg.qr(design)[0]
    observed = residual_autocorrelations(series.values, basis, 1 if noise == "ar1" else _LAGS)
    if noise == "ar1":  # nilearn's estimator and its rounding
        hundredths = (observed[:, 0] * len(design) / (len(design) - 1) * 100).astype(int)
        yield from ((ARModel(design, label / 100), members) for label, members in _bins(hundredths))
    else:
        nearest = _nearest(_pool(observed, series), expected_autocorrelations(basis, _LAGS))
        yield from ((ArmaModel(design, *GRID[label]), members) for label, members in _bins(nearest))


def residual_autocorrelations(values: np.ndarray, basis: np.ndarray, lags: int) -> np.ndarray:
    """Shape (voxel, lag), for the residuals from an orthonormal basis."""
    basis = basis.astype(np.float32)
    return np.concatenate(
        [_autocorrelations(values[block], values[block] @ basis @ basis.T, lags) for block in blocks(len(values), 128)]
    )


@compiled(fastmath=True)
def _autocorrelations(values: np.ndarray, fitted: np.ndarray, lags: int) -> np.ndarray:
    count = values.shape[1]
    products = np.empty((len(values), lags + 1), np.float32)
    residual = np.zeros(count + lags, np.float32)
    for voxel in range(len(values)):
        for t in range(count):
            residual[t] = values[voxel, t] - fitted[voxel, t]
        for lag in range(lags + 1):
            total, later = np.float32(0), residual[lag:]
            for t in range(count):
                total += residual[t] * later[t]
            products[voxel, lag] = total
    return products[:, 1:] / np.maximum(products[:, :1], np.float32(1e-30))


def _pool(observed: np.ndarray, series: Series) -> np.ndarray:
    """A local average within the mask: one voxel's estimates are too noisy to whiten with."""
    voxels = series.voxels
    smooth = Smoother(voxels, _POOLING_FWHM)
    return np.column_stack([smooth(voxels.unmask(lag)) for lag in observed.T]) / smooth(voxels.mask)[:, None]


def _nearest(points: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    # Distance less the point's own squared length, as one matrix product.
    weights = np.vstack([-2 * candidates.T, (candidates**2).sum(axis=1)]).astype(np.float32)
    points = np.pad(points, ((0, 0), (0, 1)), constant_values=1)
    return np.concatenate([(points[block] @ weights).argmin(axis=1) for block in blocks(len(points), 256)])


def _bins(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(labels.astype(np.int16), kind="stable")
    names, starts = np.unique(labels[order], return_index=True)
    return zip(names.tolist(), np.split(order, starts[1:]), strict=True)
