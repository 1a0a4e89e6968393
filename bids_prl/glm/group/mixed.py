"""Mixed effects with known first-level variances, by REML: the model of FSL's FLAME1. Voxels are fitted together."""

from dataclasses import dataclass

import numpy as np

_GRID = np.array([0, *np.geomspace(1 / 256, 4, 6)])  # times the variance of the least-squares residuals
_TOLERANCE = 1e-7
_MAX_STEPS = 40


@dataclass(frozen=True)
class MixedFit:
    between: np.ndarray  # (voxel,) the variance between people
    effect: np.ndarray
    variance: np.ndarray
    residuals: np.ndarray  # (voxel, person), each over its standard deviation


def fit_mixed(design: np.ndarray, contrast: np.ndarray, values: np.ndarray, variances: np.ndarray) -> MixedFit:
    """`design` has full rank. `values` and `variances` have shape (voxel, person)."""
    y, v = np.asarray(values, float), np.asarray(variances, float)
    between = _between_variance(design, y, v)
    weights = 1 / (v + between[:, None])
    covariance, beta, residuals = _weighted_fit(design, y, weights)
    return MixedFit(between, beta @ contrast, covariance @ contrast @ contrast, residuals * np.sqrt(weights))


def _between_variance(design: np.ndarray, y: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The best of a grid, as the restricted likelihood can have two peaks, and then Newton steps kept in a bracket."""
    residuals = y - y @ np.linalg.pinv(design).T @ design.T
    grid = np.outer(_GRID, np.einsum("vi,vi->v", residuals, residuals) / (len(design) - design.shape[1]))
    best, voxel = np.argmin([_deviance(design, y, v, point) for point in grid], axis=0), np.arange(len(y))
    bounds = np.vstack([grid[:1], grid, 100 * grid[-1:]])
    low, between, high = (bounds[best + offset, voxel] for offset in range(3))
    for _ in range(_MAX_STEPS):
        now = between[voxel]
        slope, curvature = _derivatives(design, y[voxel], v[voxel], now)
        low, high = np.where(slope < 0, now, low), np.where(slope < 0, high, now)
        proposal = now - slope / np.maximum(curvature, 1e-300)
        between[voxel] = new = np.where((proposal >= low) & (proposal <= high), proposal, (low + high) / 2)
        moving = np.abs(new - now) > _TOLERANCE * (now + v[voxel].min(axis=1))
        voxel, low, high = voxel[moving], low[moving], high[moving]
        if not len(voxel):
            break
    return between


def _information(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """X'WX for each voxel, as one matrix product."""
    columns = design.shape[1]
    return (weights @ (design[:, :, None] * design[:, None]).reshape(len(design), -1)).reshape(-1, columns, columns)


def _weighted_fit(design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    covariance = np.linalg.inv(_information(design, weights))
    beta = np.einsum("vij,vj->vi", covariance, (weights * y) @ design)
    return covariance, beta, y - beta @ design.T


def _deviance(design: np.ndarray, y: np.ndarray, v: np.ndarray, between: np.ndarray) -> np.ndarray:
    weights = 1 / (v + between[:, None])
    covariance, _, residuals = _weighted_fit(design, y, weights)
    return np.einsum("vi,vi->v", weights, residuals**2) - np.log(weights).sum(axis=1) - np.linalg.slogdet(covariance)[1]


def _derivatives(
    design: np.ndarray, y: np.ndarray, v: np.ndarray, between: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the deviance. With P = W - WX(X'WX)⁻¹X'W they are tr P - y'PPy, and 2 y'PPPy - tr PP."""
    weights = 1 / (v + between[:, None])
    covariance, _, residuals = _weighted_fit(design, y, weights)
    squares, py = weights**2, weights * residuals
    second, pull = covariance @ _information(design, squares), (weights * py) @ design
    trace = weights.sum(axis=1) - np.einsum("vii->v", second)
    trace_of_square = squares.sum(axis=1) + np.einsum("vij,vji->v", second, second)
    trace_of_square -= 2 * np.einsum("vij,vji->v", covariance, _information(design, squares * weights))
    cubic = np.einsum("vi,vi,vi->v", weights, py, py) - np.einsum("vi,vij,vj->v", pull, covariance, pull)
    return trace - np.einsum("vi,vi->v", py, py), 2 * cubic - trace_of_square
