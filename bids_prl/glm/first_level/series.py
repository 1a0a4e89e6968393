"""A stream of volumes as each voxel's time series, in percent signal change."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.signal import detrend

from bids_prl.errors import DataError
from bids_prl.glm.first_level.smoothing import Smoother
from bids_prl.glm.voxels import Voxels
from bids_prl.runtime.jit import compiled

_VOLUMES_AT_ONCE = 16
_VOLUMES_JUDGED = 24  # at least, for whether a voxel has signal
_LEAST_SIGNAL = 0.1  # of the mask's upper quartile


@dataclass(frozen=True)
class Series:
    voxels: Voxels
    values: np.ndarray  # (voxel, volume) float32

    def carpet(self, rows: int = 120) -> np.ndarray:
        """Evenly spaced voxels, detrended and standardised, for display."""
        sample = detrend(self.values[np.linspace(0, len(self.values) - 1, rows).astype(int)].astype(float))
        return sample / np.maximum(sample.std(axis=1, keepdims=True), 1e-9)


def gather_series(volumes: Iterable[np.ndarray], count: int, voxels: Voxels, fwhm: float) -> Series:
    """Smooth and mask `count` volumes as they arrive.

    Voxels without signal leave the mask. They are judged before smoothing, which lends them their neighbours'.
    """
    values = np.empty((len(voxels), count), np.float32)
    batch, smooth = np.empty((_VOLUMES_AT_ONCE, len(voxels)), np.float32), Smoother(voxels, fwhm)
    signal, stride = _Signal(len(voxels)), max(1, count // _VOLUMES_JUDGED)
    for number, volume in zip(range(count), volumes, strict=True):
        if number % stride == 0:
            signal.add(voxels.take(volume))
        row = number % _VOLUMES_AT_ONCE
        batch[row] = smooth(volume)
        if row == _VOLUMES_AT_ONCE - 1 or number == count - 1:
            values[:, number - row : number + 1] = batch[: row + 1].T
    has_signal = _to_percent_change(values, signal.is_present())
    kept = np.count_nonzero(has_signal)
    if not kept or np.median(values[: kept : 1 + kept // 1000].std(axis=1)) > 100:
        raise DataError(
            "the image is empty or has had its mean removed, so percent signal change is undefined. "
            "Use fMRIPrep's desc-preproc image as it was written."
        )
    return Series(voxels.subset(has_signal), values[:kept])


class _Signal:
    """Each voxel's mean and range, over the volumes added."""

    def __init__(self, count: int) -> None:
        self.total, self.low, self.high = (np.full(count, start, np.float32) for start in (0, np.inf, -np.inf))

    def add(self, values: np.ndarray) -> None:
        for running, combine in ((self.total, np.add), (self.low, np.minimum), (self.high, np.maximum)):
            combine(running, values, out=running)

    def is_present(self) -> np.ndarray:
        """Where values are finite, vary, and are not dark beside the rest of the brain."""
        varies = np.isfinite(self.total) & (self.high > self.low)
        return varies & (self.total > _LEAST_SIGNAL * np.quantile(self.total[varies], 0.75)) if varies.any() else varies


@compiled(fastmath={"reassoc"})
def _to_percent_change(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """In place, moving the voxels that have signal to the front. Returns which they were."""
    has_signal, kept = np.zeros(len(values), np.bool_), 0
    for voxel in range(len(values)):
        series, total, changes = values[voxel], 0.0, 0
        for t in range(len(series)):
            total += series[t]
            changes += series[t] != series[0]
        if candidates[voxel] and total > 0 and changes:
            mean = total / len(series)
            for t in range(len(series)):
                series[t] = (series[t] - mean) * (100 / mean)
            if kept < voxel:
                values[kept] = series
            has_signal[voxel] = True
            kept += 1
    return has_signal
