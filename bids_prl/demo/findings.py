"""The demo's results, held against what was planted."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bids_prl.demo.scenario import RADIUS, SPACE, TASK, Scenario
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import parse_table

Finding = tuple[str, str, bool, bool]  # what, its details, planted, found


def compare_with_truth(results: Path, scenario: Scenario) -> pd.DataFrame:
    """One row for each effect that was planted, found, or both.

    Unless the scenario is exhaustive, a planted region also shows in related tests, and that is no stray finding.
    """
    rows = [*_behaviour(results, scenario), *_clusters(results, scenario)]
    return pd.DataFrame(rows, columns=["effect", "result", "planted", "found"])


def _behaviour(results: Path, scenario: Scenario) -> Iterator[Finding]:
    comparison = _read(results, names.cohort_table(TASK, "comparison"))
    yield (
        f"{scenario.model} fits best",
        f"the best is {comparison['model'][0]}",
        True,
        comparison["model"][0] == scenario.model,
    )
    if "bic" in comparison:
        tests = _read(results, names.cohort_table(TASK, "anova", scenario.model))
        found = {
            (t.measure, t.term): (np.sign(t.estimate) * (t.p < 0.05), f"{t.estimate:+.2f}, p = {t.p:.2g}")
            for t in tests.itertuples()
        }
    else:
        found = {
            (d.parameter, d.comparison): (
                (d.hdi95_low > 0) - (d.hdi95_high < 0),
                f"{d.mean:+.2f}, 95% HDI {d.hdi95_low:+.2f} to {d.hdi95_high:+.2f}",
            )
            for d in _read(results, names.cohort_table(TASK, "differences", scenario.model)).itertuples()
        }
    for parameter, term, sign in scenario.differences:
        direction, text = found.pop((parameter, term))
        yield f"{parameter}: {term}", text, True, direction == sign
    if scenario.exhaustive:
        yield from (
            (f"{parameter}: {term}", text, False, True) for (parameter, term), (sign, text) in found.items() if sign
        )


def _clusters(results: Path, scenario: Scenario) -> Iterator[Finding]:
    prefix = names.group_prefix(TASK, SPACE)
    missing = [(region, expected) for region in scenario.regions for expected in region.expected]
    for row in _read(results, f"{prefix}_tests.tsv").query("clusters > 0").itertuples():
        small = row.search == "small volume"
        clusters = _read(results, names.table_of_test(prefix, row.contrast, row.test, "clusters", small))
        title, explained = (
            f"{row.contrast}, {row.test}{', small volume' if small else ''}",
            np.zeros(len(clusters), bool),
        )
        for region in scenario.regions:
            near = (
                np.linalg.norm(clusters[["x", "y", "z"]].to_numpy() - region.centre, axis=1)
                <= RADIUS + (not scenario.exhaustive) * scenario.voxel_size
            )
            explained |= near & (not scenario.exhaustive)
            for expected in region.expected:
                hits = near & (expected.sign * clusters["peak_z"].to_numpy() > 0)
                if (expected.contrast, expected.test, expected.search) == (
                    row.contrast,
                    row.test,
                    row.search,
                ) and hits.any():
                    explained |= hits
                    missing.remove((region, expected))
                    yield f"{title}: {region.name}", _describe(clusters[hits].iloc[0]), True, True
        yield from ((title, _describe(cluster), False, True) for _, cluster in clusters[~explained].iterrows())
    yield from (
        (f"{expected.contrast}, {expected.test}: {region.name}", "", True, False) for region, expected in missing
    )


def _describe(cluster: pd.Series) -> str:
    return "Z = {peak_z:+.1f} at ({x:.0f}, {y:.0f}, {z:.0f}), {voxels:.0f} voxels, p = {p_fwe:.2g}".format(**cluster)


def _read(results: Path, name: str) -> pd.DataFrame:
    return parse_table((results / name).read_bytes())
