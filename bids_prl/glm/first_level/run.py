"""Fitting one design to one run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bids_prl.errors import DataError
from bids_prl.glm.estimates import Estimate
from bids_prl.glm.first_level.collinearity import Collinearity, Weights, contrast_vector
from bids_prl.glm.first_level.design import MIN_DOF
from bids_prl.glm.first_level.noise import NoiseModel, noise_bins
from bids_prl.glm.first_level.series import Series
from bids_prl.glm.voxels import blocks

_VOXELS_AT_ONCE = 128
_ROUNDING = 1e-14


def fit_run(
    series: Series, design: pd.DataFrame, contrasts: Mapping[str, Weights], noise: NoiseModel = "arma"
) -> dict[str, Estimate]:
    """Estimates of those contrasts that the design determines. Weights are given by column name."""
    collinearity = Collinearity(design)
    estimable = [name for name, weights in contrasts.items() if collinearity.is_estimable(weights)]
    if not estimable:
        return {}
    design = collinearity.independent_columns()
    dof = len(design) - design.shape[1]
    if dof < MIN_DOF:
        raise DataError(f"{len(design)} volumes are too few for {design.shape[1]} regressors. Leave this run out.")
    matrix = np.array([contrast_vector(design, contrasts[name]) for name in estimable])
    effect, variance = np.empty((2, len(matrix), len(series.voxels)))
    for model, members in noise_bins(series, design.to_numpy(), noise):
        unit_variance = np.einsum("ci,ij,cj->c", matrix, model.normalized_cov_beta, matrix)
        triangle = np.linalg.qr(model.whitened_design, mode="r")
        for block in blocks(len(members), _VOXELS_AT_ONCE):
            voxels = members[block]
            # As `model.fit`, but by Pythagoras: forming the residuals would double the work.
            whitened = np.asarray(model.whiten(series.values[voxels].T), float)
            theta, total = model.calc_beta @ whitened, np.einsum("tv,tv->v", whitened, whitened)
            squares = np.maximum(total - np.square(triangle @ theta).sum(axis=0), _ROUNDING * total)
            effect[:, voxels] = matrix @ theta
            variance[:, voxels] = np.outer(unit_variance, squares / dof)
    return {name: Estimate(series.voxels, effect[i], variance[i], dof) for i, name in enumerate(estimable)}
