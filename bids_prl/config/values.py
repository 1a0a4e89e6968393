"""Values as people write them: one spelling for each, and conditions that pick some out."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import regex

from bids_prl.errors import UsageError

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?")
_MISSING = {"", "n/a", "na", "nan", "#n/a"}
_MISSING_CODE = re.compile(r"-[19]|-?(9{2,}[6-9]?|8{2,}|7{2,})")
_INVISIBLE = dict.fromkeys([0x200B, 0xFEFF])
_PATTERN_SECONDS = 0.25  # of processor time, for one value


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
        return in_bounds and search(self.pattern or "", cell) is not None


Wanted = tuple[str, ...] | Condition


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(pattern, regex.IGNORECASE)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern[:80]!r} is not a regular expression: {error}") from None


def search(pattern: str, cell: str) -> regex.Match[str] | None:
    """For users' patterns, some of which would backtrack for years."""
    try:
        return compile_pattern(pattern).search(cell, timeout=_PATTERN_SECONDS)
    except TimeoutError:
        raise UsageError(
            f"The study description's pattern {pattern} takes too long on the value {cell[:80]!r}. "
            r"Write it without a repeat inside a repeat: [\w\s]+ in place of (\w+\s?)+."
        ) from None


def is_missing_code(number: float) -> bool:
    """Whether it is one of the numbers that people write for a missing value.

    >>> [is_missing_code(number) for number in (-999, 99, -1, -0.04, 9)]
    [True, True, True, False, False]
    """
    return _MISSING_CODE.fullmatch(f"{number:.12g}") is not None


@lru_cache(maxsize=65_536)
def canonical(cell: str) -> str | None:
    """One spelling for each value, and None for a missing one.

    >>> [canonical(cell) for cell in (" 1.0", "+01", "0.50", "NaN", "Left ", "S  4")]
    ['1', '1', '0.5', None, 'Left', 'S 4']
    """
    cell = " ".join(unicodedata.normalize("NFC", cell).translate(_INVISIBLE).split()).replace("−", "-")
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
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = each_value(cells, lambda value: canonical(str(value))).astype("str")
    if isinstance(wanted, Condition):
        return each_value(cells, wanted).eq(True)
    return cells.fillna("").str.casefold().isin([(canonical(value) or "").casefold() for value in wanted])


def is_number(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(_NUMBER.pattern, na=False)
