"""Gaussian smoothing, a slice at a time so that it stays in the processor's cache, and only where the mask needs it."""

import numpy as np

from bids_prl.glm.voxels import Voxels
from bids_prl.runtime.jit import compiled

_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
_REACH = 4  # standard deviations


class Smoother:
    """Maps a volume to its smoothed values in the mask. The kernel and edges are those of nilearn's `smooth_img`."""

    def __init__(self, voxels: Voxels, fwhm: float) -> None:
        kernels = tuple(_kernel(fwhm / _FWHM_PER_SIGMA / size) for size in voxels.sizes)
        radii, first = np.array([len(kernel) // 2 for kernel in kernels]), voxels.indices.min(axis=0)
        low, high = first - radii, voxels.indices.max(axis=0) + 1 + radii
        self._crop = tuple(map(slice, np.maximum(low, 0), high))
        self._beyond_edges = np.maximum([-low, high - voxels.mask.shape], 0).T[::-1]
        x, y, z = (voxels.indices - first).T
        self._plan = kernels, (y * (high - low)[0] + x).astype(np.uint32), np.searchsorted(z, np.arange(z[-1] + 2))

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        box = np.ascontiguousarray(np.pad(volume[self._crop].T, self._beyond_edges, "symmetric"), np.float32)
        values = _smooth(box, *self._plan)
        return values if np.isfinite(values).all() else _smooth(np.where(np.isfinite(box), box, 0), *self._plan)


def _kernel(sigma: float) -> np.ndarray:
    radius = int(_REACH * sigma + 0.5)
    weights = np.exp(-((np.arange(-radius, radius + 1) / (sigma or 1)) ** 2) / 2)
    return (weights / weights.sum()).astype(np.float32)


@compiled
def _smooth(box: np.ndarray, kernels: tuple[np.ndarray, ...], places: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """In the flattened box of shape (z, y, x), a step along any axis is a shift.

    `places` are those of the mask's voxels within their slice, and `starts` says where each slice's voxels begin.
    """
    (along_x, along_y, along_z), row, plane = kernels, box.shape[2], box[0].size
    values, one, other = np.empty(len(places), np.float32), np.empty(plane, np.float32), np.empty(plane, np.float32)
    for z in range(len(starts) - 1):
        own, out = places[starts[z] : starts[z + 1]], values[starts[z] : starts[z + 1]]
        if len(own):
            first, end = np.int64(own[0]), own[-1] + len(along_x)
            _correlate(box.ravel()[z * plane + first :], along_z, plane, one[first : end + (len(along_y) - 1) * row])
            _correlate(one[first:], along_y, row, other[first:end])
            _correlate(other[first:], along_x, 1, one[first : own[-1] + 1])
            for i in range(len(own)):
                out[i] = one[own[i]]
    return values


@compiled(fastmath={"contract"}, cache=False)  # a constant step gives it a second signature
def _correlate(source: np.ndarray, kernel: np.ndarray, step: int, out: np.ndarray) -> None:
    """out[i] is the sum of kernel[k] * source[i + k * step]. The kernel is symmetric."""
    radius = len(kernel) // 2
    middle, weight = source[radius * step :], kernel[radius]
    for i in range(len(out)):
        out[i] = weight * middle[i]
    for k in range(radius):
        before, after, weight = source[k * step :], source[(2 * radius - k) * step :], kernel[k]
        for i in range(len(out)):
            out[i] += weight * (before[i] + after[i])
