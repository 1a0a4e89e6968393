"""How smooth a group's residuals are: as FSL measures it for random fields, and as AFNI does for simulation."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, integrate, optimize, stats

from bids_prl.glm.estimates import t_to_z
from bids_prl.glm.voxels import Voxels, blocks

_REACH = 40.0  # mm, of the fitted autocorrelation


@dataclass(frozen=True)
class Autocorrelation:
    """a * exp(-r² / 2b²) + (1 - a) * exp(-r / c), for r in mm (Cox et al. 2017)."""

    a: float
    b: float
    c: float

    def __call__(self, distance: np.ndarray) -> np.ndarray:
        return self.a * np.exp(-(distance**2) / (2 * self.b**2)) + (1 - self.a) * np.exp(-distance / self.c)


def resel_size(residuals: np.ndarray, voxels: Voxels) -> float:
    """Voxels in one resel, from the correlation of neighbours. `residuals` has shape (voxel, observation)."""
    scores = _standardised(residuals - residuals.mean(axis=1, keepdims=True))
    varies = scores.any(axis=1)
    numbers = np.pad(voxels.unmask(np.arange(1, len(voxels) + 1) * varies), (1, 0)) - 1
    axes = [axis for axis in range(3) if np.ptp(voxels.indices[:, axis])]
    behind = np.array([numbers[tuple((voxels.indices + 1 - np.eye(3, dtype=int)[axis]).T)] for axis in axes])
    inner = np.asarray((behind >= 0).all(axis=0) & varies)
    parts = [np.flatnonzero(inner[block]) + block.start for block in blocks(len(inner))]
    totals = [
        sum(np.einsum("vi,vi->v", scores[p], scores[before[p]]).sum(dtype=float) for p in parts) for before in behind
    ]
    correlations = np.divide(totals, np.count_nonzero(inner))
    return float(np.prod(np.sqrt(-2 * np.log(2) / np.log(np.clip(np.abs(correlations), 1e-6, 1 - 1e-6)))))


def roughness(resel: float, dof: float) -> float:
    """FSL's DLH: the root determinant of a map's derivatives. Turning t into Z roughens it (Worsley et al. 1992)."""

    def integrand(t: float) -> float:
        log_densities = 3 * stats.t.logpdf(t, dof) - 2 * stats.norm.logpdf(t_to_z(np.array(t), dof))
        return (t**2 + dof - 1) ** 2 / ((dof - 1) * (dof - 2)) * np.exp(log_densities)

    # The integral diverges at few degrees of freedom, where FSL uses a constant.
    correction = 1.1 if dof < 6 else np.sqrt(2 * integrate.quad(integrand, 0, stats.t.isf(1e-15, dof))[0])
    return correction * (4 * np.log(2)) ** 1.5 / resel


def fit_autocorrelation(residuals: np.ndarray, voxels: Voxels) -> Autocorrelation:
    """Least squares on the mean correlation of all pairs of voxels at each offset."""
    shape, places, distance = voxels.periodic_box(_REACH)
    scores = _standardised(residuals)

    def power(values: np.ndarray) -> np.ndarray:
        box = np.zeros(shape, np.float32)
        box.flat[places] = values
        return np.abs(fft.rfftn(box)) ** 2

    products = fft.irfftn(sum(map(power, scores.T)), shape)
    pairs = fft.irfftn(power(np.asarray(scores.any(axis=1))), shape)
    near = (distance > 0) & (distance <= _REACH) & (pairs > 0.5)
    # Pooled by distance, so that the many far offsets do not outweigh the few near ones, which shape clusters.
    shell = np.unique(np.rint(4 * distance[near] / voxels.sizes.min()), return_inverse=True)[1]
    totals = [np.bincount(shell, values[near]) for values in (pairs, products, pairs * distance)]
    observed, radius = totals[1] / totals[0], totals[2] / totals[0]
    size = float(voxels.sizes.mean())
    fit = optimize.least_squares(
        lambda x: (Autocorrelation(*x)(radius) - observed) / np.sqrt(radius),
        [0.6, size, 2 * size],
        bounds=([0, size / 20, size / 20], [1, _REACH + size, 2 * (_REACH + size)]),
    )
    return Autocorrelation(*map(float, fit.x))


def _standardised(residuals: np.ndarray) -> np.ndarray:
    """Rows of length 1, or 0 where nothing varies."""
    residuals = np.asarray(residuals, np.float32)
    lengths = np.sqrt(np.einsum("vi,vi->v", residuals, residuals))[:, None]
    return residuals / np.where(lengths > 0, lengths, 1)
