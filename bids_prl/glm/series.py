"""A stream of volumes as each voxel's time series, in percent signal change."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.signal import detrend

from bids_prl.errors import DataError
from bids_prl.glm.smoothing import Smoother
from bids_prl.voxels import Voxels, blocks

MAX_VALUES = 4_000_000_000  # 16 GB

_VOLUMES_AT_ONCE = 32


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
    smoothed = map(Smoother(voxels, fwhm), volumes)
    for first in range(0, count, _VOLUMES_AT_ONCE):
        batch = np.array(list(islice(smoothed, min(_VOLUMES_AT_ONCE, count - first))))
        for block in blocks(len(voxels), 4096):
            values[block, first : first + _VOLUMES_AT_ONCE] = batch[:, block].T

    has_signal, kept = np.empty(len(voxels), bool), 0
    for block in blocks(len(voxels)):
        mean = values[block].mean(axis=1, keepdims=True)
        change = values[block] - mean
        has_signal[block] = good = (mean[:, 0] > 0) & (change != change[:, :1]).any(axis=1)
        if not good.all():
            change, mean = change[good], mean[good]
        np.multiply(change, 100 / mean, out=values[kept : kept + len(change)])
        kept += len(change)
    if not kept or np.median(values[: kept : 1 + kept // 1000].std(axis=1)) > 100:
        raise DataError(
            "the image is empty or has had its mean removed, so percent signal change is undefined. "
            "Use fMRIPrep's desc-preproc image as it was written."
        )
    return Series(voxels.subset(has_signal), values[:kept])
