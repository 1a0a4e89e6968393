"""A stream of volumes as each voxel's time series, in percent signal change."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.signal import detrend

from bids_prl.errors import DataError
from bids_prl.glm.smoothing import Smoother
from bids_prl.runtime.jit import compiled
from bids_prl.voxels import Voxels

MAX_VALUES = 4_000_000_000  # 16 GB

_VOLUMES_AT_ONCE = 16


@dataclass(frozen=True)
class Series:
    voxels: Voxels
    values: np.ndarray  # (voxel, volume) float32

    def carpet(self, rows: int = 120) -> np.ndarray:
        """Evenly spaced voxels, detrended and standardised, for display."""
        sample = detrend(self.values[np.linspace(0, len(self.values) - 1, rows).astype(int)].astype(float))
        return sample / np.maximum(sample.std(axis=1, keepdims=True), 1e-9)


def gather_series(volumes: Iterable[np.ndarray], count: int, voxels: Voxels, fwhm: float) -> Series:
    """Smooth and mask `count` volumes as they arrive. Voxels without signal leave the mask."""
    if len(voxels) * count > MAX_VALUES:
        raise DataError(
            f"{len(voxels):,} voxels by {count:,} volumes is beyond the limit of {MAX_VALUES:,} values. "
            "Use an output space of lower resolution."
        )
    values = np.empty((len(voxels), count), np.float32)
    batch, smooth = np.empty((_VOLUMES_AT_ONCE, len(voxels)), np.float32), Smoother(voxels, fwhm)
    for number, volume in zip(range(count), volumes, strict=True):
        row = number % _VOLUMES_AT_ONCE
        batch[row] = smooth(volume)
        if row == _VOLUMES_AT_ONCE - 1 or number == count - 1:
            values[:, number - row : number + 1] = batch[: row + 1].T
    has_signal = _to_percent_change(values)
    kept = np.count_nonzero(has_signal)
    if not kept or np.median(values[: kept : 1 + kept // 1000].std(axis=1)) > 100:
        raise DataError(
            "the image is empty or has had its mean removed, so percent signal change is undefined. "
            "Use fMRIPrep's desc-preproc image as it was written."
        )
    return Series(voxels.subset(has_signal), values[:kept])


@compiled(fastmath={"reassoc"})
def _to_percent_change(values: np.ndarray) -> np.ndarray:
    """In place, moving the voxels that have signal to the front. Returns which they were."""
    has_signal, kept = np.zeros(len(values), np.bool_), 0
    for voxel in range(len(values)):
        series, total, changes = values[voxel], 0.0, 0
        for t in range(len(series)):
            total += series[t]
            changes += series[t] != series[0]
        if total > 0 and changes:
            mean = total / len(series)
            for t in range(len(series)):
                series[t] = (series[t] - mean) * (100 / mean)
            if kept < voxel:
                values[kept] = series
            has_signal[voxel] = True
            kept += 1
    return has_signal
