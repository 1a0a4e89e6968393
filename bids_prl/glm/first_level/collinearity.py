"""What a design matrix can estimate, and how well."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.linalg import qr

Weights = Mapping[str, float]

HIGH_INFLATION = 5
_RANK_TOLERANCE = 1e-8


class Collinearity:
    def __init__(self, design: pd.DataFrame) -> None:
        self._design, self._lengths = design, np.linalg.norm(design, axis=0)
        self._lengths[self._lengths == 0] = 1
        # The triangular factor has the inner products of the unit columns, and is small.
        self._triangle = np.linalg.qr(design.to_numpy() / self._lengths, mode="r")
        self._inverse = np.linalg.pinv(self._triangle, rtol=_RANK_TOLERANCE)

    def is_estimable(self, weights: Weights) -> bool:
        """Whether the contrast's regressors exist and can be told apart from the others."""
        if not set(weights) <= set(self._design.columns):
            return False
        contrast = contrast_vector(self._design, weights) / self._lengths
        reproduced = contrast @ self._inverse @ self._triangle
        return np.allclose(reproduced, contrast, rtol=0, atol=1e-6 * np.abs(contrast).max())

    def variance_inflation(self, weights: Weights) -> float | None:
        """A contrast's variance over what it would be with uncorrelated regressors. None if it is not estimable."""
        if not self.is_estimable(weights):
            return None
        design = self._design
        actual = ((contrast_vector(design, weights) / self._lengths @ self._inverse) ** 2).sum()
        return float(actual / sum(w**2 / (design[name].var(ddof=0) * len(design)) for name, w in weights.items()))

    def independent_columns(self) -> pd.DataFrame:
        """Dropping redundant columns changes no estimable contrast, and makes the degrees of freedom true."""
        triangle, order = qr(self._triangle, mode="r", pivoting=True)
        rank = (np.abs(np.diag(triangle)) > _RANK_TOLERANCE).sum()
        return self._design.iloc[:, np.sort(order[:rank])]


def contrast_vector(design: pd.DataFrame, weights: Weights) -> np.ndarray:
    return np.array([weights.get(column, 0.0) for column in design.columns])
