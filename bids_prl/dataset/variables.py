"""A column that describes people or sessions, as labels or as numbers."""

import logging
import re
from collections.abc import Collection

import pandas as pd

from bids_prl.config.values import canonical, is_missing_code, is_number
from bids_prl.dataset.tables import to_numbers
from bids_prl.errors import DataError, listed

log = logging.getLogger(__name__)

_BLANKS = {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "null"}


def as_label(cell: str) -> str | None:
    """As `canonical`, but a decimal keeps its last zeros: 1.10 may be another group than 1.1."""
    value = canonical(cell)
    return cell.strip() if value and "." in value and re.fullmatch(r"\d+\.\d+", cell.strip()) else value


def checked_column(
    cells: pd.Series, source: str, name: str, may_be_numeric: bool, complete: bool, real: Collection[float] = ()
) -> pd.Series:
    """`cells` come from `as_label`, and are indexed by whom they describe. `real` numbers are never taken for codes."""
    if not cells.eq("+").any():  # beside a plus, a minus is a group
        cells = cells.mask(cells.str.casefold().isin(_BLANKS))
    if complete and cells.isna().any():
        raise DataError(
            f"{source}: there is no {name} for {listed(cells.index[cells.isna()])}. "
            "Fill it in, or leave them out with `exclude` under [cohort]."
        )
    if may_be_numeric and is_number(cells.dropna().str.replace(",", ".")).mean() > 0.5:
        numbers = to_numbers(cells, lambda who: f"{source}, {name} of {who}")
        _question_codes(numbers.dropna(), source, name, real)
        return numbers
    _refuse_near_twins(cells, source, name)
    return _plain_decimals(cells, source, name)


def _question_codes(numbers: pd.Series, source: str, name: str, real: Collection[float]) -> None:
    """A number such as -999 is taken for a code where it lies apart from the others."""
    suspect = numbers.map(is_missing_code).astype(bool) & ~numbers.isin(real)
    others = numbers[~suspect]
    for code in numbers[suspect].unique() if len(others) else ():
        beyond, span = max(others.min() - code, code - others.max()), others.max() - others.min()
        small = abs(code) < 10  # -1 is also a way to code a category, and both are values of centred scores
        if (beyond > span and not small) or (code < 0 <= others.min() and others.nunique() > 2):
            raise DataError(
                f"{source}: {name} is {code:g} for {listed(numbers.index[numbers == code])}, and otherwise from "
                f"{others.min():g} to {others.max():g}. If that is a code for a missing value, write n/a or the true "
                f"value in its place. If it is real, write real_values = [{code:g}] under [cohort]."
            )


def _refuse_near_twins(cells: pd.Series, source: str, name: str) -> None:
    spellings: dict[str, str] = {}
    for label in cells.dropna().unique():
        if (other := spellings.setdefault(re.sub(r"\s", "", label).casefold(), label)) != label:
            raise DataError(
                f"{source}: {name} has both {other!r} and {label!r} ({cells.eq(label).idxmax()}), which differ only in "
                "case or spaces. Spell them alike if they are one, or give them distinct names."
            )


def _plain_decimals(cells: pd.Series, source: str, name: str) -> pd.Series:
    """Last zeros stay only where they tell two labels apart."""
    plain = pd.Series({label: canonical(label) for label in cells.dropna().unique()}, dtype="str")
    if len(twins := plain.index[plain.duplicated(keep=False)]):
        log.warning(
            "%s: %s has %s, which count as different labels. If they are one, spell them alike.",
            source,
            name,
            listed(twins),
        )
    return cells.replace(plain.drop(twins).to_dict())
