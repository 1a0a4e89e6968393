"""Gaussian smoothing as small matrix products, computed only where the mask needs it."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bids_prl.voxels import Voxels, blocks

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))

_ROWS_AT_ONCE = 16


class Smoother:
    """Maps a volume to its smoothed values in the mask. The kernel and edges are those of nilearn's `smooth_img`."""

    def __init__(self, voxels: Voxels, fwhm: float) -> None:
        low, high = voxels.indices.min(axis=0), voxels.indices.max(axis=0) + 1
        self._bands, reach = [], []
        for length, size, first, last in zip(voxels.mask.shape, voxels.sizes, low, high, strict=True):
            matrix = np.eye(length, dtype=np.float32)
            if fwhm:
                matrix = gaussian_filter1d(matrix, fwhm / FWHM_PER_SIGMA / size, axis=0)
            reach.append(_nonzero_columns(matrix[first:last]))
            matrix = matrix[first:last, reach[-1]]
            # The matrix is banded, so a few rows at a time need few columns.
            pieces = [(rows, _nonzero_columns(matrix[rows])) for rows in blocks(len(matrix), _ROWS_AT_ONCE)]
            self._bands.append([(rows, columns, matrix[rows, columns].copy()) for rows, columns in pieces])
        self._reach, self._shape = tuple(reach), high - low
        self._in_box = np.ravel_multi_index(tuple((voxels.indices - low).T), high - low, order="F")

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        box = np.ascontiguousarray(volume[self._reach].T, np.float32)
        with np.errstate(invalid="ignore"):
            values = self._smooth(box)
        return values if np.isfinite(values).all() else self._smooth(np.where(np.isfinite(box), box, 0))

    def _smooth(self, box: np.ndarray) -> np.ndarray:
        (x, y, z), (_, wide_y, wide_x) = self._shape, box.shape
        along_z, along_y, along_x = (
            np.empty(s, np.float32) for s in ((z, wide_y * wide_x), (z, y, wide_x), (z * y, x))
        )
        for rows, columns, band in self._bands[2]:
            np.matmul(band, box[columns].reshape(-1, wide_y * wide_x), out=along_z[rows])
        for rows, columns, band in self._bands[1]:
            np.matmul(band, along_z.reshape(z, wide_y, wide_x)[:, columns], out=along_y[:, rows])
        for rows, columns, band in self._bands[0]:
            np.matmul(along_y.reshape(-1, wide_x)[:, columns], band.T, out=along_x[:, rows])
        return along_x.ravel()[self._in_box]


def _nonzero_columns(matrix: np.ndarray) -> slice:
    used = np.flatnonzero(matrix.any(axis=0))
    return slice(used[0], used[-1] + 1)
