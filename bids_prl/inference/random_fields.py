"""Cluster p-values from Gaussian random field theory (Friston et al. 1994), as FSL computes them."""

import numpy as np
from scipy.special import gamma, ndtr


def random_field_p(
    extents: np.ndarray, z_threshold: float, voxels: int, roughness: float, signs: int = 2
) -> np.ndarray:
    """The chance of any cluster as large, in a search volume of `voxels`, over one sign or both."""
    u = z_threshold
    expected = voxels * roughness * (u**2 - 1) * np.exp(-(u**2) / 2) / (2 * np.pi) ** 2
    rate = (gamma(5 / 2) * expected / (voxels * ndtr(-u))) ** (2 / 3)
    return -np.expm1(-signs * expected * np.exp(-rate * np.asarray(extents) ** (2 / 3)))
