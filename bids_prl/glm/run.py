"""Fitting one design to one run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.linalg import qr

from bids_prl.errors import DataError
from bids_prl.glm.estimates import Estimate
from bids_prl.glm.noise import NoiseModel, noise_bins
from bids_prl.glm.series import Series
from bids_prl.voxels import blocks

Weights = Mapping[str, float]

MIN_DOF = 10
_RANK_TOLERANCE = 1e-8
_VALUES_AT_ONCE = 40_000


def fit_run(
    series: Series, design: pd.DataFrame, contrasts: Mapping[str, Weights], noise: NoiseModel = "arma"
) -> dict[str, Estimate]:
    """Estimates of those contrasts that the design determines. Weights are given by column name."""
    estimable = [name for name, weights in contrasts.items() if is_estimable(design, weights)]
    if not estimable:
        return {}
    design = _independent_columns(design)
    dof = len(design) - design.shape[1]
    if dof < MIN_DOF:
        raise DataError(f"{len(design)} volumes are too few for {design.shape[1]} regressors. Leave this run out.")
    matrix = np.array([_vector(design, contrasts[name]) for name in estimable])
    effect, variance = np.empty((2, len(matrix), len(series.voxels)))
    for model, members in noise_bins(series, design.to_numpy(), noise):
        unit_variance = np.einsum("ci,ij,cj->c", matrix, model.normalized_cov_beta, matrix)
        for block in blocks(len(members), 1 + _VALUES_AT_ONCE // len(design)):
            voxels = members[block]
            result = model.fit(series.values[voxels].T)
            effect[:, voxels] = matrix @ result.theta
            variance[:, voxels] = np.outer(unit_variance, result.dispersion)
    return {name: Estimate(series.voxels, effect[i], variance[i], dof) for i, name in enumerate(estimable)}


def is_estimable(design: pd.DataFrame, weights: Weights) -> bool:
    """Whether the contrast's regressors exist and can be told apart from the others."""
    if not set(weights) <= set(design.columns):
        return False
    unit, lengths = _unit_columns(design)
    contrast = _vector(design, weights) / lengths
    reproduced = contrast @ np.linalg.pinv(unit, rtol=_RANK_TOLERANCE) @ unit
    return np.allclose(reproduced, contrast, rtol=0, atol=1e-6 * np.abs(contrast).max())


def variance_inflation(design: pd.DataFrame, weights: Weights) -> float | None:
    """A contrast's variance, over what it would be were all regressors uncorrelated. None if it is not estimable."""
    if not is_estimable(design, weights):
        return None
    unit, lengths = _unit_columns(design)
    actual = ((_vector(design, weights) / lengths @ np.linalg.pinv(unit, rtol=_RANK_TOLERANCE)) ** 2).sum()
    return float(actual / sum(w**2 / (design[name].var(ddof=0) * len(design)) for name, w in weights.items()))


def _vector(design: pd.DataFrame, weights: Weights) -> np.ndarray:
    return np.array([weights.get(column, 0.0) for column in design.columns])


def _unit_columns(design: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    return design.to_numpy() / lengths, lengths


def _independent_columns(design: pd.DataFrame) -> pd.DataFrame:
    """Dropping redundant columns changes no estimable contrast, and makes the degrees of freedom true."""
    triangle, order = qr(_unit_columns(design)[0], mode="r", pivoting=True)
    rank = (np.abs(np.diag(triangle)) > _RANK_TOLERANCE).sum()
    return design.iloc[:, np.sort(order[:rank])]
