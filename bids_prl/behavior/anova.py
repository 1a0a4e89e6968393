"""Tests of session-wise numbers by group, condition and order.

Designs are built as matrices, so no name of a user's ever enters a formula.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth

from bids_prl.behavior.cohort import Cohort, Variances
from bids_prl.behavior.regression import PersonRegression
from bids_prl.errors import listed

_COLUMNS = ["measure", "term", "kind", "estimate", "F", "df1", "df2", "p", "p_default", "participants", "note"]


def summarise_by_cell(table: pd.DataFrame, columns: Sequence[str], cohort: Cohort) -> pd.DataFrame:
    """Means over people, with their standard errors. Sessions of one person in one cell are averaged first."""
    rows = cohort.select(table.filter(["participant_id", "session"]))
    cell = pd.Series(rows.cell_names, table.index, name="cell")
    people = table[list(columns)].astype(float).groupby([cell, table["participant_id"]]).mean()
    summary = people.groupby("cell").agg(["count", "mean", "sem"]).T.unstack(level=1).stack("cell").loc[list(columns)]
    summary = summary.rename(columns={"count": "participants", "sem": "standard_error"}).rename_axis(
        ["measure", "cell"]
    )
    return summary[["participants", "mean", "standard_error"]].astype({"participants": int}).reset_index()


def compare_cells(
    table: pd.DataFrame,
    columns: Sequence[str],
    cohort: Cohort,
    order: pd.Series | None = None,
    variances: Variances = "separate",
) -> pd.DataFrame:
    """F tests of each column, with a random intercept where people have several rows.

    `table` has participant_id and perhaps session. `order` ranks each person's sessions, and its name names its test.

    `p_default` is the larger of Welch's p and the pooled one. The pooled test errs where a small group varies more, and
    Welch's where a small group happens to vary little, as it often does in a skewed measure such as a count.
    """
    rows = []
    for column in columns:
        values = table[column].astype(float).dropna()
        units = table.filter(["participant_id", "session"]).loc[values.index]
        rows += [{"measure": column} | test for test in _tests(values, units, cohort, order, variances)]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _tests(
    values: pd.Series, units: pd.DataFrame, cohort: Cohort, order: pd.Series | None, variances: Variances
) -> Iterator[dict[str, Any]]:
    if values.nunique() < 2:
        yield {"note": "not tested: it does not vary"}
        return
    everyone = cohort.select(units)
    alone = pd.Series(everyone.person).groupby(everyone.cell).transform("nunique").to_numpy() < 2
    note = (
        f"without {listed(everyone.table['participant_id'][alone].unique())}, alone in a cell" if alone.any() else None
    )
    if values[~alone].nunique() < 2:
        yield {"note": f"not tested: it does not vary {note}"}
        return
    rows, values = cohort.select(units[~alone]), values[~alone]
    design, terms = _design(rows, None if order is None else order[values.index])
    person, people = rows.person, rows.person.max() + 1
    deviations = design - pd.DataFrame(design).groupby(person).transform("mean").to_numpy()
    within_rank = np.linalg.matrix_rank(deviations, tol=1e-8)
    dofs = {False: people - design.shape[1] + within_rank, True: len(values) - people - within_rank}
    if np.linalg.matrix_rank(design) < design.shape[1] or dofs[False] < 1 or (len(values) > people and dofs[True] < 1):
        yield {"note": "not tested: there are too few people, or a covariate is confounded with the cells"}
        return
    scale = values.std()
    standard = values.to_numpy() / scale
    fit = PersonRegression(standard, design, person, _variance_ratio(standard, design, person))
    if fit.residuals @ fit.residuals < 1e-20 * len(values):
        yield {"note": "not tested: it does not vary within cells"}
        return
    if not terms and note:
        yield {"note": f"not tested: one cell is left {note}"}
    group = rows.by_person().variance_groups("separate").cell
    for (term, kind), contrasts in terms.items():
        matrix = np.array(contrasts)
        basis = orth(matrix.T).T
        # A term that people's own sessions determine is tested against the variation within people.
        within = np.allclose(basis @ np.linalg.pinv(deviations, rtol=1e-8) @ deviations, basis, atol=1e-6)
        tests = {"pooled": fit.pooled_test(basis, dofs[within]), "separate": fit.welch_test(basis, group)}
        test = tests[variances]
        yield {
            "term": term,
            "kind": kind,
            "estimate": scale * float(matrix[0] @ fit.coefficients) if len(matrix) == 1 else np.nan,
            "F": test.statistic,
            "df1": len(basis),
            "df2": test.dof,
            "p": test.p,
            "p_default": np.max([each.p for each in tests.values()]),
            "participants": people,
            "note": note if np.isfinite(test.p) else "not tested: it does not vary within these cells",
        }


def _design(rows: Cohort, order: pd.Series | None) -> tuple[np.ndarray, dict[tuple[str, str], list[np.ndarray]]]:
    """Cell means, covariates and order, and the contrasts of each term."""
    design, ranks = rows.design, np.zeros((len(rows.table), 0))
    if order is not None:
        ranks = pd.get_dummies(order, drop_first=True).to_numpy(float)
        if np.linalg.matrix_rank(np.hstack([design, ranks])) < design.shape[1] + ranks.shape[1]:
            ranks = ranks[:, :0]  # the conditions came in one order for everyone
    design = np.hstack([design, ranks])
    terms, unit, cells = defaultdict(list), np.eye(design.shape[1]), len(rows.cells)
    by_factors = defaultdict(list)
    for effect in rows.effects():
        by_factors[" × ".join(factor for factor, _, _ in effect.terms), effect.kind].append(effect)
    for (name, kind), effects in by_factors.items():
        if len(effects) > 1:
            terms[name, kind] = [effect.weights @ unit[:cells] for effect in effects]
        for effect in effects:
            terms[effect.name, "contrast" if len(effects) > 1 else kind].append(effect.weights @ unit[:cells])
    for i, name in enumerate(rows.covariate_columns, cells):
        terms[name, "covariate"].append(unit[i])
    if order is not None and ranks.shape[1]:
        terms[str(order.name), "order"] = list(unit[-ranks.shape[1] :])
    return design, terms


def _variance_ratio(values: np.ndarray, design: np.ndarray, person: np.ndarray) -> float:
    """The variance between people over that within them, by REML."""
    if len(values) == person.max() + 1:
        return 0.0
    from statsmodels.regression.mixed_linear_model import MixedLM  # slow to import

    with warnings.catch_warnings(action="ignore"):  # a variance at zero is an answer, not a failure
        try:
            ratio = MixedLM(values, design, person).fit(method="powell", xtol=1e-6, ftol=1e-10).cov_re_unscaled[0, 0]
        except np.linalg.LinAlgError:  # nothing varies within people
            ratio = np.inf
    return min(ratio, 1e8)
