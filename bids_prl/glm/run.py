"""Fitting one design to one run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bids_prl.errors import DataError
from bids_prl.glm.estimates import Estimate
from bids_prl.glm.inflation import Weights, contrast_vector, independent_columns, is_estimable
from bids_prl.glm.noise import NoiseModel, noise_bins
from bids_prl.glm.series import Series
from bids_prl.voxels import blocks

MIN_DOF = 10
_VALUES_AT_ONCE = 40_000


def fit_run(
    series: Series, design: pd.DataFrame, contrasts: Mapping[str, Weights], noise: NoiseModel = "arma"
) -> dict[str, Estimate]:
    """Estimates of those contrasts that the design determines. Weights are given by column name."""
    estimable = [name for name, weights in contrasts.items() if is_estimable(design, weights)]
    if not estimable:
        return {}
    design = independent_columns(design)
    dof = len(design) - design.shape[1]
    if dof < MIN_DOF:
        raise DataError(f"{len(design)} volumes are too few for {design.shape[1]} regressors. Leave this run out.")
    matrix = np.array([contrast_vector(design, contrasts[name]) for name in estimable])
    effect, variance = np.empty((2, len(matrix), len(series.voxels)))
    for model, members in noise_bins(series, design.to_numpy(), noise):
        unit_variance = np.einsum("ci,ij,cj->c", matrix, model.normalized_cov_beta, matrix)
        for block in blocks(len(members), 1 + _VALUES_AT_ONCE // len(design)):
            voxels = members[block]
            result = model.fit(series.values[voxels].T)
            effect[:, voxels] = matrix @ result.theta
            variance[:, voxels] = np.outer(unit_variance, result.dispersion)
    return {name: Estimate(series.voxels, effect[i], variance[i], dof) for i, name in enumerate(estimable)}
