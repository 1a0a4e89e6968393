"""A posterior as tables, and as a tree of draws that ArviZ opens."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bids_prl.fitting.checks.convergence import hdi
from bids_prl.fitting.hierarchy.posterior import Posterior, pooled

if TYPE_CHECKING:
    import xarray as xr

_SD_NAMES = ["sd", "session_sd"]


def parameter_table(posterior: Posterior) -> pd.DataFrame:
    """One row for each unit and parameter."""
    model = posterior.model
    table = _describe(model.likelihood.choices.units, posterior, posterior.parameters, posterior.unit_diagnostics)
    table = table.assign(ess_tail=posterior.unit_tail_ess.ravel())
    return table.assign(clipped=posterior.clipped.ravel()) if model.scale == "natural" else table


def population_table(posterior: Posterior) -> pd.DataFrame:
    """Cell means on the natural scale; slopes and standard deviations on the scale on which people vary."""
    model = posterior.model
    groups = model.groups.cells.index if len(model.groups.cells) > 1 else [None]
    labels = pd.DataFrame(
        [
            *(("mean", cell, None) for cell in model.cohort.cells.index),
            *(("slope", None, covariate) for covariate in model.cohort.covariate_columns),
            *((name, group, None) for name in _SD_NAMES[: model.levels] for group in groups),
        ],
        columns=["statistic", "cell", "covariate"],
    )
    if not model.cohort.covariates:
        labels = labels.drop(columns="covariate")
    table = _describe(
        labels, posterior, model.natural_population(posterior.population), posterior.population_diagnostics
    )
    table = table.assign(ess_tail=posterior.population_tail_ess.ravel())
    table.insert(0, "parameter", table.pop("parameter"))
    return table.sort_values("parameter", key=lambda names: pd.Series(pd.factorize(names)[0]), kind="stable")


def difference_table(posterior: Posterior) -> pd.DataFrame:
    """Comparisons of cell means, and of the parts of a split parameter within each cell, on the natural scale."""
    comparisons = list(posterior.model.cohort.comparisons())
    means = pooled(posterior.model.cell_means(posterior.population))
    weights = np.array([comparison.weights for comparison in comparisons]).reshape(-1, means.shape[1])
    draws = (weights @ means).swapaxes(1, 2).reshape(len(means), -1)
    labels = pd.DataFrame([(c.name, c.kind) for c in comparisons], columns=["comparison", "kind"], dtype=str)
    table = _parameter_column(posterior).merge(labels, how="cross")
    names, cells = posterior.model.learner.parameter_names, posterior.model.cohort.cells.index
    for name, comparison, first, second in posterior.model.learner.level_pairs:
        rows = {"parameter": name, "comparison": [f"{comparison} in {cell}" for cell in cells], "kind": "levels"}
        table = pd.concat([table, pd.DataFrame(rows)], ignore_index=True)
        draws = np.hstack([draws, means[..., names.index(first)] - means[..., names.index(second)]])
    table = table.assign(mean=draws.mean(axis=0), **_intervals(draws, 75, 95), p_positive=(draws > 0).mean(axis=0))
    table["kind"] = table.pop("kind")
    return table


def posterior_tree(posterior: Posterior, likelihoods: tuple[np.ndarray, np.ndarray] | None = None) -> "xr.DataTree":
    """`likelihoods` are some draws' numbers, and each person's log likelihood there, by (chain, draw, person)."""
    import xarray as xr

    model = posterior.model
    cells, covariates = model.cohort.cells.index, model.cohort.covariate_columns.columns
    population, groups = model.natural_population(posterior.population), model.groups.cells.index
    unit = "participant_session" if model.cohort.within else "participant"
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for p, name in enumerate(model.learner.parameter_names):
        variables[name] = (("chain", "draw", unit), posterior.parameters[..., p].astype(np.float32))
        variables[f"{name}_mean"] = (("chain", "draw", "cell"), population[:, :, : len(cells), p])
        if len(covariates):
            variables[f"{name}_slope"] = (
                ("chain", "draw", "covariate"),
                population[:, :, len(cells) : model.sd_rows.start, p],
            )
        for label, sds in zip(_SD_NAMES, np.split(population[:, :, model.sd_rows, p], model.levels, 2), strict=False):
            shared = ("chain", "draw"), sds[..., 0]
            variables[f"{name}_{label}"] = (("chain", "draw", "group"), sds) if len(groups) > 1 else shared
    steps = {"chain": np.arange(population.shape[0]), "draw": np.arange(population.shape[1])}
    labels = {"cell": list(cells), unit: ["_".join(map(str, row)) for row in model.likelihood.choices.units.to_numpy()]}
    if len(covariates):
        labels["covariate"] = list(covariates)
    if len(groups) > 1:
        labels["group"] = list(groups)
    parts = {
        "posterior": _dataset(variables, steps | labels),
        "sample_stats": _dataset({"diverging": (("chain", "draw"), posterior.diverging)}, steps),
    }
    if likelihoods:
        people = list(map(str, model.cohort.table["participant_id"].unique()))
        parts["log_likelihood"] = _dataset(
            {"choices": (("chain", "draw", "participant"), likelihoods[1])},
            steps | {"draw": likelihoods[0], "participant": people},
        )
    return xr.DataTree.from_dict(parts)


def _dataset(variables: dict[str, Any], coordinates: dict[str, Any]) -> "xr.Dataset":
    """Coordinates come first. Written last, each would be detached from every variable and attached again."""
    import xarray as xr

    return xr.Dataset(coords=coordinates).assign(variables)


def _describe(
    labels: pd.DataFrame, posterior: Posterior, draws: np.ndarray, diagnostics: tuple[np.ndarray, np.ndarray]
) -> pd.DataFrame:
    flat = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    rhat, ess = diagnostics
    return labels.merge(_parameter_column(posterior), how="cross").assign(
        mean=flat.mean(axis=0, dtype=float),
        sd=flat.std(axis=0, ddof=1).astype(float),
        **_intervals(flat, 95),
        rhat=rhat.ravel(),
        ess_bulk=ess.ravel(),
    )


def _parameter_column(posterior: Posterior) -> pd.DataFrame:
    return pd.DataFrame({"parameter": posterior.model.learner.parameter_names})


def _intervals(draws: np.ndarray, *percents: int) -> dict[str, np.ndarray]:
    columns = {}
    for percent in percents:
        columns[f"hdi{percent}_low"], columns[f"hdi{percent}_high"] = np.array(hdi(draws, percent / 100), float)
    return columns
