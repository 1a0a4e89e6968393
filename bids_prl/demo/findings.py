"""The demo's results, held against what was planted."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bids_prl.demo import truth
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import parse_table

Finding = tuple[str, str, bool, bool]  # what, its details, planted, found


def compare_with_truth(results: Path) -> pd.DataFrame:
    """One row for each effect that was planted, found, or both."""
    return pd.DataFrame([*_behaviour(results), *_clusters(results)], columns=["effect", "result", "planted", "found"])


def _behaviour(results: Path) -> Iterator[Finding]:
    best = _read(results, names.cohort_table(truth.TASK, "comparison")).iloc[0]
    yield (
        f"{truth.MODEL} has most evidence",
        f"{best['model']}, P = {best['probability']:.2f}",
        True,
        best["model"] == truth.MODEL,
    )
    for row in _read(results, names.cohort_table(truth.TASK, "differences", truth.MODEL)).itertuples():
        first, second = row.comparison.split(" - ")
        planted = (second == "GD") - (first == "GD") if row.parameter == "kappa_stim" else 0
        found = (row.hdi95_low > 0) - (row.hdi95_high < 0)
        if planted or found:
            interval = f"{row.mean:+.2f}, 95% HDI {row.hdi95_low:+.2f} to {row.hdi95_high:+.2f}"
            yield f"{row.parameter}: {row.comparison}", interval, bool(planted), found == planted or not planted


def _clusters(results: Path) -> Iterator[Finding]:
    prefix = names.group_prefix(truth.TASK, truth.SPACE)
    for row in _read(results, f"{prefix}_tests.tsv").itertuples():
        clusters = _read(results, names.test_table(prefix, row.contrast, row.test, "clusters"))
        peaks, explained = clusters[["x", "y", "z"]].to_numpy(float), np.zeros(len(clusters), bool)
        for region in truth.REGIONS:
            if sign := np.sign(region.contrasts.get(row.contrast, 0) * _amplitude(region, row.test)):
                hits = (np.linalg.norm(peaks - region.centre, axis=1) <= truth.RADIUS) & (sign * clusters["peak_z"] > 0)
                explained |= hits
                yield f"{row.contrast}, {row.test}: {region.name}", _describe(clusters[hits]), True, bool(hits.any())
        for index in np.flatnonzero(~explained):
            yield f"{row.contrast}, {row.test}", _describe(clusters.iloc[[index]]), False, True


def _amplitude(region: truth.Region, test: str) -> float:
    if test == "mean":
        return float(np.mean(list(region.amplitudes.values())))
    first, _, second = test.partition("Minus")
    return region.amplitudes[first] - region.amplitudes.get(second, 0)


def _describe(clusters: pd.DataFrame) -> str:
    return "; ".join(
        f"Z = {c.peak_z:+.1f} at ({c.x:.0f}, {c.y:.0f}, {c.z:.0f}), {c.voxels} voxels, p = {c.p_fwe:.4f}"
        for c in clusters.itertuples()
    )


def _read(results: Path, name: str) -> pd.DataFrame:
    return parse_table((results / name).read_bytes())
