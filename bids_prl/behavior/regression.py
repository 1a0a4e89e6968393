"""Least squares on people's sessions, with F tests that pool the groups' variances or leave them apart."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc


class FTest(NamedTuple):
    statistic: float
    dof: float  # of the denominator
    p: float


class PersonRegression:
    """Generalised least squares with a random intercept, whose variance is `ratio` times that within people."""

    def __init__(self, values: np.ndarray, design: np.ndarray, person: np.ndarray, ratio: float) -> None:
        self._rows = np.split(np.argsort(person, kind="stable"), np.cumsum(np.bincount(person))[:-1])
        whitened = np.column_stack([design, values])
        for rows in self._rows if ratio else ():
            whitened[rows] -= (1 - (1 + ratio * len(rows)) ** -0.5) * whitened[rows].mean(axis=0)
        self._basis, triangle = np.linalg.qr(whitened[:, :-1])
        self._inverse, projection = np.linalg.inv(triangle), whitened[:, -1] @ self._basis
        self.coefficients = self._inverse @ projection
        self.residuals = whitened[:, -1] - self._basis @ projection

    def pooled_test(self, contrasts: np.ndarray, dof: float) -> FTest:
        """`contrasts` has full rank, and one row each."""
        root, variance = contrasts @ self._inverse, self.residuals @ self.residuals / np.subtract(*self._basis.shape)
        effects = contrasts @ self.coefficients
        statistic = effects @ np.linalg.solve(variance * root @ root.T, effects) / len(effects)
        return FTest(statistic, dof, fdtrc(len(effects), dof, statistic))

    def welch_test(self, contrasts: np.ndarray, group: np.ndarray) -> FTest:
        """Johansen's (1980) test, which for groups' means is Welch's. `group` numbers each person's.

        A group's part of the covariance comes from its own people's residuals, freed of their bias, and has the degrees
        of freedom of Bell and McCaffrey (2002). So sessions need not vary alike either.
        """
        root, count = contrasts @ self._inverse, len(contrasts)
        scores, overlaps, sizes = (part @ root.T for part in self._by_person)
        sizes = np.einsum("ca,iac->i", root, sizes)
        parts, dofs = [], []
        for own in (group == number for number in np.unique(group)):
            overlap = overlaps[own].reshape(own.sum(), -1)
            lost = np.square(overlap).sum(axis=1)
            spread = sizes[own] @ (sizes[own] - 2 * lost) + np.square(overlap.T @ overlap).sum()
            if (expected := (sizes[own] - lost).sum()) > 1e-10 * sizes.sum():
                parts.append(scores[own].T @ scores[own])
                dofs.append(expected**2 / spread)
        covariance, effects = np.sum(parts, axis=0), contrasts @ self.coefficients
        scale = np.linalg.inv(np.linalg.cholesky(root @ root.T))
        if not parts or np.linalg.eigvalsh(scale @ covariance @ scale.T)[0] < 1e-12 * self.residuals.var():
            return FTest(np.nan, np.nan, np.nan)
        shares = np.linalg.solve(covariance, np.array(parts))
        a = np.sum((np.einsum("gab,gba->g", shares, shares) + np.einsum("gaa->g", shares) ** 2) / dofs) / 2
        statistic = effects @ np.linalg.solve(covariance, effects) / (count + 2 * a - 6 * a / (count + 2))
        dof = count * (count + 2) / (3 * a)
        return FTest(statistic, dof, fdtrc(count, dof, statistic))

    @cached_property
    def _by_person(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With Q a person's rows of the basis, e their residuals and A = (I - QQ')^(-1/2): e'AQ, Q'AQ and Q'A²Q."""
        overlaps = np.array([self._basis[rows].T @ self._basis[rows] for rows in self._rows])
        scores = np.array([self.residuals[rows] @ self._basis[rows] for rows in self._rows])
        leverages, axes = np.linalg.eigh(overlaps)
        gains = np.where(leverages < 1 - 1e-9, 1 - leverages, np.inf) ** -0.5
        adjustment = axes * gains[:, None] @ axes.mT
        return (scores[:, None] @ adjustment)[:, 0], overlaps @ adjustment, adjustment @ overlaps @ adjustment
