"""Findings among F tests: of conventional measures, or of parameters that were fitted without pooling."""

import numpy as np
import pandas as pd

from bids_prl.findings.finding import Family, Finding, verdict_of


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjusted p values.

    >>> holm(np.array([0.04, 0.01, 0.03])).round(2).tolist()
    [0.06, 0.03, 0.06]
    """
    order = np.argsort(p, kind="stable")
    return np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)[np.argsort(order)]


def anova_findings(
    anova: pd.DataFrame, family: Family, model: str | None = None, pooled: bool = False
) -> list[Finding]:
    """Every contrast of one degree of freedom, as only those have a direction. Session order is a nuisance."""
    contrasts = anova[(anova["df1"] == 1) & (anova["kind"] != "order")]
    tested = contrasts.dropna(subset="p_default")
    findings = [
        Finding(
            family,
            row.measure,
            row.term,
            verdict_of(row.p_default, p_fwe),
            effect=row.estimate,
            p=row.p_default,
            p_fwe=p_fwe,
            p_configured=row.p if pooled else None,
            model=model,
        )
        for row, p_fwe in zip(tested.itertuples(), holm(tested["p_default"].to_numpy(float)), strict=True)
    ]
    untested = pd.concat([anova[anova["term"].isna()], contrasts.drop(tested.index)]).astype(object)
    for row in untested.fillna({"term": "any comparison", "note": "it does not vary within these cells"}).itertuples():
        note = row.note.removeprefix("not tested: ")
        findings.append(
            Finding(
                family, row.measure, row.term, "could not be tested", model=model, note=f"{note[0].upper()}{note[1:]}."
            )
        )
    return findings
