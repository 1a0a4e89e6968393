"""Gaussian smoothing as small matrix products, computed only where the mask needs it."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bids_prl.voxels import Voxels

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


class Smoother:
    """Maps a volume to its smoothed values in the mask. The kernel and edges are those of nilearn's `smooth_img`."""

    def __init__(self, voxels: Voxels, fwhm: float) -> None:
        low, high = voxels.indices.min(axis=0), voxels.indices.max(axis=0) + 1
        self._matrices, reach = [], []
        for length, size, first, last in zip(voxels.mask.shape, voxels.sizes, low, high, strict=True):
            matrix = np.eye(length)
            if fwhm:
                matrix = gaussian_filter1d(matrix, fwhm / FWHM_PER_SIGMA / size, axis=0)
            needed = np.flatnonzero(matrix[first:last].any(axis=0))
            reach.append(slice(needed[0], needed[-1] + 1))
            self._matrices.append(matrix[first:last, reach[-1]].astype(np.float32))
        self._reach = tuple(reach)
        self._in_box = np.ravel_multi_index(tuple((voxels.indices - low).T), high - low, order="F")

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        box = np.ascontiguousarray(volume[self._reach].T, np.float32)
        with np.errstate(invalid="ignore"):
            values = self._smooth(box)
        if np.isfinite(values[0]):  # a dense product spreads any NaN or infinity everywhere
            return values
        return self._smooth(np.where(np.isfinite(box), box, 0))

    def _smooth(self, box: np.ndarray) -> np.ndarray:
        along_x, along_y, along_z = self._matrices
        _, y, x = box.shape
        box = along_z @ box.reshape(-1, y * x)
        box = along_y @ box.reshape(-1, y, x)
        return (box.reshape(-1, x) @ along_x.T).ravel()[self._in_box]
