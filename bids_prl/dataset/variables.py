"""Columns that describe people or sessions, as labels or as numbers, and the cohort that they form."""

import logging
import re
from collections.abc import Collection, Sequence
from typing import Protocol

import pandas as pd

from bids_prl.behavior.cohort import Cohort
from bids_prl.behavior.engagement import session_names
from bids_prl.config.study import CohortOptions
from bids_prl.config.values import canonical, is_missing_code, is_number
from bids_prl.dataset.tables import to_numbers
from bids_prl.errors import DataError, UsageError, listed

log = logging.getLogger(__name__)

MAX_CELLS = 48

_BLANKS = {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "null"}


class Variables(Protocol):
    """Where such columns are kept. `units` and `sessions` have a participant_id and perhaps a session."""

    @property
    def source(self) -> object:
        """For messages."""

    def has(self, name: str) -> bool:
        """Whether there is such a column, with any value."""

    def cells(self, units: pd.DataFrame, name: str) -> tuple[list[str | None], str]:
        """Each unit's value, by `as_label`, and where they were found."""

    def session_order(self, sessions: pd.DataFrame) -> pd.Series:
        """Each session's rank within its person."""


def read_cohort(variables: Variables, sessions: pd.DataFrame, options: CohortOptions) -> Cohort:
    usual = ("group",) if options.between is None and variables.has("group") else ()
    between = usual if options.between is None else options.between
    names = [*between, *options.within, *options.covariates]
    if len(set(names)) < len(names):
        raise UsageError(f"[cohort] names a column twice: {listed(names)}. Give each one role.")
    if options.within and "session" not in sessions:
        raise UsageError(
            f"[cohort] has within factors, but the trials in {variables.source} have no sessions. Remove `within` or, "
            "for a table, name its column as `session` under [events]."
        )
    units = sessions if options.within else sessions[["participant_id"]].drop_duplicates()
    table = read_columns(variables, units, [*between, *options.within], options.covariates, options)
    for name in between:
        if (table.groupby("participant_id")[name].nunique() > 1).any():
            raise UsageError(f"{name} changes between a person's sessions. Under [cohort], list it as `within`.")
    cohort = Cohort(table, between, options.within, options.covariates)
    if len(cohort.cells) > MAX_CELLS:
        raise UsageError(
            f"The levels of {listed(cohort.factors)} in {variables.source} form {len(cohort.cells)} cells, and the "
            f"limit is {MAX_CELLS}. Under [cohort], list a measurement as one of the `covariates`."
        )
    return cohort


def read_columns(
    variables: Variables,
    units: pd.DataFrame,
    labels: Sequence[str],
    measures: Sequence[str],
    options: CohortOptions,
    complete: bool = True,
) -> pd.DataFrame:
    """`units` with more columns. `labels` stay text, and `measures` become numbers if most of their values are."""
    units, columns = units.reset_index(drop=True), {}
    for name in (name for name in [*labels, *measures] if name not in units):
        values, source = variables.cells(units, name) if len(units) else ([], "")
        cells = pd.Series(values, session_names(units), dtype="str")
        columns[name] = _checked(cells, source, name, name in measures, complete, options.real_values).set_axis(
            units.index
        )
    return pd.concat([units, pd.DataFrame(columns, units.index)], axis=1)


def order_of_labels(sessions: pd.Series) -> pd.Series:
    """Words give no order, only an identity."""
    labels = sessions.str.removeprefix("ses-")
    return labels.astype(int).rename("session order") if labels.str.isdecimal().all() else labels


def as_label(cell: str) -> str | None:
    """As `canonical`, but a decimal keeps its last zeros: 1.10 may be another group than 1.1."""
    value = canonical(cell)
    return cell.strip() if value and "." in value and re.fullmatch(r"\d+\.\d+", cell.strip()) else value


def _checked(
    cells: pd.Series, source: str, name: str, may_be_numeric: bool, complete: bool, real: Collection[float]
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
    refuse_near_twins(cells, source, name)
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


def refuse_near_twins(cells: pd.Series, source: str, name: str) -> None:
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
