"""What a design matrix can estimate, and how well."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.linalg import qr

Weights = Mapping[str, float]

HIGH_INFLATION = 5
_RANK_TOLERANCE = 1e-8


def is_estimable(design: pd.DataFrame, weights: Weights) -> bool:
    """Whether the contrast's regressors exist and can be told apart from the others."""
    if not set(weights) <= set(design.columns):
        return False
    unit, lengths = _unit_columns(design)
    contrast = contrast_vector(design, weights) / lengths
    reproduced = contrast @ np.linalg.pinv(unit, rtol=_RANK_TOLERANCE) @ unit
    return np.allclose(reproduced, contrast, rtol=0, atol=1e-6 * np.abs(contrast).max())


def variance_inflation(design: pd.DataFrame, weights: Weights) -> float | None:
    """A contrast's variance, over what it would be were all regressors uncorrelated. None if it is not estimable."""
    if not is_estimable(design, weights):
        return None
    unit, lengths = _unit_columns(design)
    actual = ((contrast_vector(design, weights) / lengths @ np.linalg.pinv(unit, rtol=_RANK_TOLERANCE)) ** 2).sum()
    return float(actual / sum(w**2 / (design[name].var(ddof=0) * len(design)) for name, w in weights.items()))


def contrast_vector(design: pd.DataFrame, weights: Weights) -> np.ndarray:
    return np.array([weights.get(column, 0.0) for column in design.columns])


def _unit_columns(design: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    return design.to_numpy() / lengths, lengths


def independent_columns(design: pd.DataFrame) -> pd.DataFrame:
    """Dropping redundant columns changes no estimable contrast, and makes the degrees of freedom true."""
    triangle, order = qr(_unit_columns(design)[0], mode="r", pivoting=True)
    rank = (np.abs(np.diag(triangle)) > _RANK_TOLERANCE).sum()
    return design.iloc[:, np.sort(order[:rank])]
