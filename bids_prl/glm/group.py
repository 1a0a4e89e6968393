"""Least squares between people, with a variance for each group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space, orth


@dataclass(frozen=True)
class GroupModel:
    """One contrast of a linear model. With one variance group its t is the usual one, and with two means Welch's."""

    design: np.ndarray  # (person, column)
    contrast: np.ndarray  # (column,)
    variance_group: np.ndarray  # (person,) 0, 1, ...

    @cached_property
    def weights(self) -> np.ndarray:
        """The effect is this combination of people."""
        return self.contrast @ np.linalg.pinv(self.design)

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal, of shape (person, rank)."""
        return orth(self.design)

    @cached_property
    def null_basis(self) -> np.ndarray:
        """The same for the model in which the contrast is zero."""
        design = self.design @ null_space(self.contrast[None])
        return orth(design) if design.size else design

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return _residuals(values, self.basis)

    def null_residuals(self, values: np.ndarray) -> np.ndarray:
        return _residuals(values, self.null_basis)

    @cached_property
    def membership(self) -> np.ndarray:
        """Shape (person, group)."""
        return np.eye(self.variance_group.max() + 1)[self.variance_group]

    @cached_property
    def dofs(self) -> np.ndarray:
        return (1 - (self.basis**2).sum(axis=1)) @ self.membership

    @cached_property
    def variance_weights(self) -> np.ndarray:
        """The effect's variance is this combination of the groups' residual sums of squares."""
        return self.weights**2 @ self.membership / self.dofs

    @property
    def is_estimable(self) -> bool:
        return np.allclose(self.weights @ self.design, self.contrast) and bool(
            self.dofs.min() > 0.5 and self.dofs.sum() > 1 - 1e-6
        )

    def statistics(self, values: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Effect, variance and Satterthwaite's degrees of freedom, for arrays of shape (voxel, person)."""
        parts = (residuals**2 @ (self.membership * self.variance_weights).astype(values.dtype)).astype(float)
        variance = parts @ np.ones(len(self.dofs))
        dof = np.divide(variance**2, parts**2 @ (1 / self.dofs), out=np.ones(len(values)), where=variance > 0)
        return values @ self.weights.astype(values.dtype), variance, dof


def _residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Through the thin basis: a matrix of people by people would cost their square."""
    basis = basis.astype(values.dtype)
    return values - values @ basis @ basis.T
