"""The null distribution of the largest cluster, by flipping the signs of the reduced model's residuals.

Each person keeps their own variance under a flip, so groups may differ in size and spread.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from scipy.special import ndtr, stdtrit

from bids_prl.clusters.labels import Lattice
from bids_prl.glm.estimates import t_to_z
from bids_prl.glm.group import GroupModel
from bids_prl.runtime.threads import parallel_map
from bids_prl.voxels import blocks

_FLIPS_AT_ONCE = 128
_VOXELS_AT_ONCE = 1024
_ROUNDING_MARGIN = 0.999


def sign_flips(people: int, count: int, seed: int) -> Iterator[np.ndarray]:
    """In batches of shape (flip, person)."""
    rng = np.random.default_rng(seed)
    for first in range(0, count, _FLIPS_AT_ONCE):
        yield rng.choice(np.array([-1, 1], np.float32), (min(_FLIPS_AT_ONCE, count - first), people))


def largest_clusters(
    model: GroupModel,
    values: np.ndarray,
    lattice: Lattice,
    z_threshold: float,
    flips: Iterable[np.ndarray],
    threads: int = 1,
    statistic: Literal["extent", "mass"] = "extent",
) -> np.ndarray:
    """The largest cluster, of either sign, for each flip of each batch. `values` has shape (voxel, person)."""
    residuals = np.empty(values.shape, np.float32)
    for block in blocks(len(values), 8 * _VOXELS_AT_ONCE):
        residuals[block] = model.null_residuals(values[block].astype(float))
    inverse_dofs = np.linspace(1 / model.dofs.sum(), 1 / model.dofs.min(), 256)
    critical_t = stdtrit(1 / inverse_dofs, ndtr(z_threshold))
    directions, signs, bounds = _screen(model, residuals, critical_t[0])

    def run(batch: np.ndarray) -> np.ndarray:
        flipped_directions = (directions[:, None] * batch).mT.copy()
        found = []
        for block in blocks(len(residuals), _VOXELS_AT_ONCE):
            form = np.square(residuals[block] @ flipped_directions[0])
            for direction, sign in zip(flipped_directions[1:], signs[1:], strict=True):
                (np.add if sign > 0 else np.subtract)(form, np.square(residuals[block] @ direction), out=form)
            voxel, flip = np.divmod(np.flatnonzero(form > bounds[block, None]), len(batch))
            flipped = residuals[block][voxel] * batch[flip]
            effect, variance, dof = model.statistics(flipped, model.residuals(flipped))
            passes = (effect**2 > variance * np.interp(1 / dof, inverse_dofs, critical_t) ** 2) & (variance > 0)
            found.append(
                (block.start + voxel[passes], flip[passes], effect[passes] / np.sqrt(variance[passes]), dof[passes])
            )
        voxel, flip, t, dof = map(np.concatenate, zip(*found, strict=True))
        excess = t_to_z(np.abs(t), dof) - z_threshold if statistic == "mass" else None
        return lattice.largest(voxel, t > 0, flip, len(batch), excess)

    return np.concatenate(list(parallel_map(run, flips, threads)))


def permutation_p(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """The observed data count as one of the permutations."""
    return (1 + len(null) - np.searchsorted(np.sort(null), observed)) / (1 + len(null))


def _screen(model: GroupModel, residuals: np.ndarray, t: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A cheap test for |statistic| > t: sum(sign * (direction @ y) ** 2) > bound.

    With effect a'y and variance y'RKRy, that is y'(aa' + t²(K - RKR))y > t² y'Ky. The matrix on the left has rank 1
    for a mean and 2 for two groups, and the right side is the same under every flip.
    """
    scale = _ROUNDING_MARGIN * t**2 * model.variance_weights[model.variance_group]
    maker = model.residuals(np.eye(len(scale)))
    eigenvalues, axes = np.linalg.eigh(np.outer(model.weights, model.weights) + np.diag(scale) - maker * scale @ maker)
    kept = np.flatnonzero(np.abs(eigenvalues) > 1e-9 * eigenvalues.max())[::-1]
    directions = (axes[:, kept] * np.sqrt(np.abs(eigenvalues[kept]))).T
    return (
        directions.astype(np.float32),
        np.sign(eigenvalues[kept]),
        np.einsum("vi,vi,i->v", residuals, residuals, scale.astype(np.float32)),
    )
