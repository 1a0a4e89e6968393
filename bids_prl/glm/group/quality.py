"""How each person's map stands beside the cohort's: its noise, its distance from the others, and its gaps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import distance_transform_edt

from bids_prl.glm.voxels import Voxels

NOISE_LIMIT = 2.0  # standard errors, as a multiple of the typical person's
MISSING_SHARE_LIMIT = 0.1
GAP_LIMIT = 1.0  # cm³
GAP_DEPTH = 10.0  # mm; masks differ nearer the brain's edge as a matter of course

_LOCAL_NOISE = 5.0  # standard errors, as a multiple of the cohort's upper quartile at that voxel
_OUTLYING_SDS = 3.5  # robust standard deviations of log distances
_VOXELS_JUDGED = 20_000
_LEAST_VOXELS = 200  # in fewer, a map's distance is too nearly the very value that is tested


@dataclass(frozen=True)
class MapQuality:
    """Each array has one value a person, as a multiple of the median person's."""

    noise: np.ndarray  # first-level standard errors
    distance: np.ndarray  # root mean square difference from the cohort's median map
    distance_limit: float  # wider where people differ much

    @classmethod
    def of(cls, effects: np.ndarray, variances: np.ndarray) -> "MapQuality":
        """Arrays have shape (voxel, person), and are NaN without data."""
        effects = _some(effects)
        squares = np.square(effects - _quantile(effects, 0.5)[:, None], dtype=float)
        mean_squares = np.nansum(squares, axis=0) / np.maximum(np.isfinite(squares).sum(axis=0), 1)
        distance = np.sqrt(mean_squares / (np.median(mean_squares) or np.inf))
        robust_sd = 1.4826 * np.median(np.abs(np.log(distance.clip(min=1e-6))))
        limit = max(NOISE_LIMIT, float(np.exp(_OUTLYING_SDS * robust_sd))) if len(effects) >= _LEAST_VOXELS else np.inf
        return cls(_noise(variances), distance, limit)

    @property
    def weights(self) -> np.ndarray:
        """1 for ordinary people. Someone beyond a limit is scaled to the typical person's size."""
        excess = [self.noise * (self.noise > NOISE_LIMIT), self.distance * (self.distance > self.distance_limit)]
        return np.max(excess, axis=0).clip(min=1) ** -2.0


def locally_noisy(variances: np.ndarray) -> np.ndarray:
    """Where one map is far noisier than both the others there and itself elsewhere, as in a patch of dropout."""
    allowed = (_LOCAL_NOISE * _noise(variances).clip(min=1)).astype(np.float32) ** 2
    return variances > _quantile(variances, 0.75)[:, None] * allowed


class Gaps:
    """Measures what a mask lacks of the voxels that are expected."""

    def __init__(self, expected: Voxels) -> None:
        self._expected = expected

    @cached_property
    def _deep(self) -> np.ndarray:
        return (
            distance_transform_edt(np.pad(self._expected.mask, 1), self._expected.sizes)[1:-1, 1:-1, 1:-1] > GAP_DEPTH
        )

    def __call__(self, mask: np.ndarray) -> tuple[float, float]:
        """The share that is missing, and the cm³ that are missing deep within."""
        missing = self._expected.mask & ~mask
        if not missing.any():
            return 0.0, 0.0
        return float(missing.sum() / len(self._expected)), float(
            (missing & self._deep).sum() * self._expected.volume / 1000
        )


def _noise(variances: np.ndarray) -> np.ndarray:
    variances = _some(variances)
    return np.sqrt(np.nan_to_num(_quantile((variances / _quantile(variances, 0.5)[:, None]).T, 0.5), nan=1))


def _some(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // _VOXELS_JUDGED]


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Of each row's numbers, rounded down to one of them. It is many times as fast as NumPy's `nanquantile`."""
    ordered = np.sort(np.ascontiguousarray(values), axis=1)
    place = (share * (np.isfinite(ordered).sum(axis=1) - 1)).astype(int)
    return ordered[np.arange(len(ordered)), place]
