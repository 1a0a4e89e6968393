"""Values as people write them: one spelling for each, and conditions that pick some out."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_MISSING = {"", "n/a", "na", "nan", "#n/a"}


@dataclass(frozen=True)
class Condition:
    """In place of a list of values. All that is given must hold."""

    pattern: str | None = None
    """A regular expression that is found in the value, in any case."""
    above: float | None = None
    """The value is a number greater than this."""
    at_least: float | None = None
    """Or equal to it."""
    below: float | None = None
    """The value is a number less than this."""
    at_most: float | None = None
    """Or equal to it."""

    def __post_init__(self) -> None:
        if not any(value is not None for value in vars(self).values()):
            raise ValueError("give a pattern or a bound")
        compile_pattern(self.pattern or "")

    def __call__(self, cell: str) -> bool:
        tests = [
            (np.greater, self.above),
            (np.greater_equal, self.at_least),
            (np.less, self.below),
            (np.less_equal, self.at_most),
        ]
        number = float(cell) if _NUMBER.fullmatch(cell) else np.nan
        in_bounds = all(holds(number, bound) for holds, bound in tests if bound is not None)
        return in_bounds and compile_pattern(self.pattern or "").search(cell) is not None


Wanted = tuple[str, ...] | Condition


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


@lru_cache(maxsize=65_536)
def canonical(cell: str) -> str | None:
    """One spelling for each value, and None for a missing one.

    >>> [canonical(cell) for cell in (" 1.0", "+01", "0.50", "NaN", "Left ", "S  4")]
    ['1', '1', '0.5', None, 'Left', 'S 4']
    """
    cell = " ".join(cell.split()).replace("−", "-")
    if cell.casefold() in _MISSING:
        return None
    return repr(float(cell) + 0.0).removesuffix(".0") if _NUMBER.fullmatch(cell) else cell


def each_value(cells: pd.Series, function: Callable[[str], Any]) -> pd.Series:
    """Apply a function once for each distinct value. n/a stays n/a."""
    return cells.map({cell: function(cell) for cell in cells.dropna().unique()})


def matches(cells: pd.Series, wanted: Wanted) -> pd.Series:
    """Which numbers, or canonical cells, meet a condition or equal a listed value in any case or spelling."""
    if not wanted:
        return pd.Series(False, cells.index)
    if pd.api.types.is_numeric_dtype(cells):
        cells = cells.map(lambda number: canonical(str(number))).astype("str")
    if isinstance(wanted, Condition):
        return each_value(cells, wanted).eq(True)
    return cells.fillna("").str.casefold().isin([(canonical(value) or "").casefold() for value in wanted])


def is_number(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(_NUMBER.pattern, na=False)
