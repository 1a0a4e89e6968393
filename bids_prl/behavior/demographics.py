"""Who is in each group."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from scipy import stats
from statsmodels.stats.oneway import anova_oneway

_COLUMNS = ["variable", "level", "cell", "participants", "mean", "sd", "test", "statistic", "p"]


def describe_groups(people: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """`people` has one row a person and one column a variable. Each variable's test is repeated on its rows."""
    rows: list[dict[str, Any]] = [
        {"variable": "participants", "cell": c, "participants": n} for c, n in group.value_counts().sort_index().items()
    ]
    for name, values in people.items():
        describe = _numbers if pd.api.types.is_numeric_dtype(values) else _categories
        rows += [{"variable": name} | row for row in describe(values.dropna(), group[values.notna()])]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _numbers(values: pd.Series, group: pd.Series) -> Iterator[dict[str, Any]]:
    samples = dict(list(values.groupby(group)))
    test = {}
    if len(varying := [sample for sample in samples.values() if sample.nunique() > 1]) > 1:
        result = anova_oneway(varying, use_var="unequal")
        name = "Welch's F" if len(varying) == len(samples) else "Welch's F of the groups that vary"
        test = {"test": name, "statistic": result.statistic, "p": result.pvalue}
    for cell, sample in samples.items():
        yield {"cell": cell, "participants": len(sample), "mean": sample.mean(), "sd": sample.std()} | test


def _categories(values: pd.Series, group: pd.Series) -> Iterator[dict[str, Any]]:
    counts, test = pd.crosstab(values, group), {}
    if min(counts.shape) > 1:
        result = stats.chi2_contingency(counts, correction=False)
        test = {"test": "chi-squared", "statistic": result.statistic, "p": result.pvalue}
    for (level, cell), count in counts.stack().items():
        yield {"level": level, "cell": cell, "participants": count} | test
