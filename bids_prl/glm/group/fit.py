"""One group test at every voxel, by either estimator. A person without data at a voxel is left out there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bids_prl.glm.estimates import Estimate
from bids_prl.glm.group.mixed import fit_mixed
from bids_prl.glm.group.model import GroupModel, Subsets
from bids_prl.glm.voxels import Voxels, blocks

_VALUES_AT_ONCE = 100_000
_NO_DATA = 1e9  # a first-level variance, as a multiple of the others', that leaves a person no weight


@dataclass(frozen=True)
class GroupFit:
    subsets: Subsets
    which: np.ndarray  # (voxel,) its set of people
    values: np.ndarray  # (voxel, person), NaN without data
    estimate: Estimate  # its variance is 0 where the people with data do not determine the contrast
    mixed_residuals: np.ndarray | None = None

    @cached_property
    def residuals(self) -> np.ndarray:
        """Shape (voxel, person), 0 without data."""
        return self.least_squares_residuals() if self.mixed_residuals is None else self.mixed_residuals

    def least_squares_residuals(self, voxels: np.ndarray | None = None, null: bool = False) -> np.ndarray:
        """At these positions among the voxels, under the model or under its null."""
        voxels = np.arange(len(self.values)) if voxels is None else voxels
        residuals = np.empty((len(voxels), self.values.shape[1]), np.float32)
        for block in _blocks(residuals):
            residuals[block] = self.subsets.residuals(self.values[voxels[block]], self.which[voxels[block]], null)
        return residuals


def fit_group(
    model: GroupModel,
    values: np.ndarray,
    voxels: Voxels,
    variances: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> GroupFit:
    """Least squares, with one weight a person if there are `weights`. Given first-level variances, mixed effects."""
    if variances is None and weights is not None and np.ptp(weights):
        model, values = model.scaled(np.sqrt(weights)), values * np.sqrt(weights).astype(values.dtype)
    subsets, which = Subsets.of(model, values)
    effect, variance, dof = np.empty((3, len(values)))
    residuals = None if variances is None else np.empty(values.shape, np.float32)
    for block in _blocks(values):
        own, present = which[block], subsets.present[which[block]]
        y = np.where(present, values[block], np.float64(0))
        if variances is None or residuals is None:
            effect[block], variance[block], dof[block] = subsets.statistics(
                y @ model.basis, y**2 @ model.membership, own
            )
            continue
        known = np.where(present, variances[block], np.float64(0))
        if not present.all():
            y = np.where(present, y, subsets.fitted(y, own))
            known = np.where(present, known, _NO_DATA * (known + y**2).max(axis=1, keepdims=True) + 1e-30)
        mixed, tested = (
            fit_mixed(model.design_basis, model.weights @ model.design_basis, y, known),
            subsets.estimable[own],
        )
        effect[block], variance[block] = mixed.effect * tested, mixed.variance * tested
        dof[block], residuals[block] = subsets.dofs[own].sum(axis=1), mixed.residuals * present
    return GroupFit(subsets, which, values, Estimate(voxels, effect, variance, dof), residuals)


def _blocks(values: np.ndarray) -> list[slice]:
    return blocks(len(values), 1 + _VALUES_AT_ONCE // values.shape[1])
