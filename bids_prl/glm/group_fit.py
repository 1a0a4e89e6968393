"""One group test at every voxel, by either estimator. A person without data at a voxel is left out there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bids_prl.glm.estimates import Estimate
from bids_prl.glm.group import GroupModel
from bids_prl.glm.mixed import fit_mixed
from bids_prl.voxels import Voxels, blocks

_VALUES_AT_ONCE = 100_000


@dataclass(frozen=True)
class GroupFit:
    model: GroupModel
    values: np.ndarray  # (voxel, person), NaN without data
    estimate: Estimate  # its variance is 0 where the people with data do not determine the contrast
    residuals: np.ndarray  # (voxel, person), 0 without data


def fit_group(model: GroupModel, values: np.ndarray, voxels: Voxels, variances: np.ndarray | None = None) -> GroupFit:
    """Least squares or, given first-level variances, mixed effects."""
    effect, variance, dof = np.zeros(len(values)), np.zeros(len(values)), np.ones(len(values))
    residuals = np.zeros(values.shape, np.float32)
    for present, where in _patterns(np.isfinite(values)):
        own = GroupModel(model.design[present], model.contrast, model.variance_group[present])
        if not own.is_estimable:
            continue
        people = slice(None) if present.all() else present
        for block in blocks(len(where), 1 + _VALUES_AT_ONCE // len(present)):
            rows = where[block]
            y, errors = values[rows][:, people].astype(float), np.zeros((len(rows), len(present)), np.float32)
            if variances is None:
                errors[:, people] = left = own.residuals(y)
                effect[rows], variance[rows], dof[rows] = own.statistics(y, left)
            else:
                mixed = fit_mixed(own.basis, own.weights @ own.basis, y, variances[rows][:, people])
                effect[rows], variance[rows], errors[:, people] = mixed.effect, mixed.variance, mixed.residuals
                dof[rows] = own.dofs.sum()
            residuals[rows] = errors
    return GroupFit(model, values, Estimate(voxels, effect, variance, dof), residuals)


def _patterns(present: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set of people, and the voxels at which just they have data."""
    complete = present.all(axis=1)
    if complete.any():
        yield np.ones(present.shape[1], bool), np.flatnonzero(complete)
    if not complete.all():
        rest = np.flatnonzero(~complete)
        patterns, which = np.unique(present[rest], axis=0, return_inverse=True)
        members = np.split(rest[np.argsort(which, kind="stable")], np.cumsum(np.bincount(which))[:-1])
        yield from ((pattern, where) for pattern, where in zip(patterns, members, strict=True) if pattern.any())
