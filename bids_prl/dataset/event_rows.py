"""The rows of a cohort's events files, sorted into trials."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bids_prl.config.events import Column, Events
from bids_prl.config.values import Wanted, canonical, matches
from bids_prl.dataset.clock import clock_restarts
from bids_prl.dataset.fields import FieldReader
from bids_prl.dataset.tables import Table, to_numbers
from bids_prl.errors import DataError, listed

log = logging.getLogger(__name__)


class EventRows:
    """Canonical cells, indexed by file number and line. `trials` holds each trial's main row."""

    def __init__(self, tables: Sequence[Table], events: Events, sees_all: bool = True) -> None:
        self.paths, self.events = [table.path for table in tables], events
        self._fields = FieldReader(str(self.paths[0]), self._cells, self.refuse, sees_all)
        self.all = _read_cells(tables, events)
        main = _match(self.all, events.rows)
        self.trials = self.all[main]
        if self.trials.empty:
            found = "; ".join(f"{column} has {listed(self.all[column].dropna().unique())}" for column in events.rows)
            cure = f"No row matches `rows` under [events]: {found}." if len(self.all) else "They have no rows."
            raise DataError(f"{self.paths[0]} and the other events files hold no trials. {cure}")
        self._time = self._times(tables, main)
        self._trial_of = self._numbered(main) if events.trial else self._streamed(main)

    def place(self, label: tuple[int, int]) -> str:
        return f"{self.paths[label[0]]}, line {label[1]}"

    def refuse(self, wrong: pd.Series, problem: str, values: pd.Series | None = None) -> None:
        """Stop at the first trial that is `wrong`, if there is one, and show its value."""
        if wrong.any():
            first = wrong.idxmax()
            value = "" if values is None else f" has {values[first]}"
            raise DataError(f"{self.place(first)}{value}: {problem}")

    def text(self, field: Column) -> pd.Series:
        return self._fields.values(field)

    def parts(self, field: Column) -> pd.Series:
        return self._fields.known_parts(field)

    def matching_any(self, wanted: Mapping[str, Wanted]) -> pd.Series:
        found = pd.Series(False, self.trials.index)
        for column, values in wanted.items():
            found |= matches(self.trials[column], values)
        return found

    def numbers(self, field: Column, only: pd.Series | None = None) -> pd.Series:
        cells = self.text(field) if only is None else self.text(field).where(only)
        numbers = to_numbers(cells, lambda label: f"{self.place(label)}, column {field.name}")
        return numbers / 1000 if field.unit == "ms" else numbers

    @property
    def restarted(self) -> pd.Series:
        """Which rows are in a file whose clock starts again, or that has none."""
        return self._time.isna()

    def in_order(self, onset: pd.Series) -> np.ndarray:
        """The positions of the trials, file by file in the order in which they were made."""
        file = onset.index.get_level_values("file")
        return np.lexsort([onset.mask(self.restarted[onset.index]), file])

    def _times(self, tables: Sequence[Table], main: pd.Series) -> pd.Series:
        """What each row is sorted by. It is n/a where the file's own order holds."""
        onset = self.all[self.events.onset.column[0]] if self.events.onset else pd.Series(np.nan, self.all.index)
        time = pd.to_numeric(onset, errors="coerce")
        falls = time[main].dropna().groupby("file").diff().lt(0).groupby("file").any()
        restarted = [file for file in falls.index[falls] if clock_restarts(tables[file], time[main][file])]
        return time.mask(time.index.isin(restarted, level="file")).groupby("file").ffill()

    def _cells(self, field: Column) -> pd.DataFrame:
        if not field.rows:
            return self.trials[list(field.column)]
        wanted = _match(self.all, field.rows)
        if not wanted.any():
            raise DataError(f"{self.paths[0]}: no row here or in any other events file matches {field.rows}.")
        firsts = self._trial_of[wanted].drop_duplicates()
        by_trial = self.all.loc[firsts.index, list(field.column)].set_axis(firsts.to_numpy())
        return by_trial.reindex(self._trial_of[self.trials.index]).set_axis(self.trials.index)

    def _numbered(self, main: pd.Series) -> pd.Series:
        numbers = self.all[list(self.events.trial)]
        self.refuse(
            main & numbers.isna().any(axis=1), "the trial has no number. Keep only trials, with `rows` under [events]."
        )
        trial = numbers.groupby([numbers.index.get_level_values(0), *numbers], dropna=False).ngroup()
        self.refuse(
            trial[main].duplicated(),
            f"this {listed(self.events.trial)} was used before. Under [events], keep one row a trial with `rows`, "
            "or add the block's column to `trial`.",
        )
        return trial

    def _streamed(self, main: pd.Series) -> pd.Series:
        """In order of time. Rows before a file's first trial belong to none."""
        main = main.iloc[np.lexsort([self._time, self.all.index.get_level_values("file")])]
        return main.cumsum().where(main.groupby(level=0).cummax(), 0)


def _match(rows: pd.DataFrame, wanted: Mapping[str, Wanted]) -> pd.Series:
    keep = pd.Series(True, rows.index)
    for column, values in wanted.items():
        keep &= matches(rows[column], values)
    return keep


def _read_cells(tables: Sequence[Table], events: Events) -> pd.DataFrame:
    """Only the columns in use. One that the study did not ask for may be absent."""
    asked = {
        name: field for name, field in events.columns.items() if name in {"choice", "outcome"} | events.model_fields_set
    }
    required = [
        *events.rows,
        *events.missed,
        *events.forced,
        *events.no_feedback,
        *events.inputs,
        *events.trial,
        *events.keep,
        *(name for f in asked.values() for name in f.needs),
    ]
    optional = [name for field in events.columns.values() for name in field.needs if name not in required]
    cells: dict[str, list[str | None]] = {name: [] for name in [*required, *optional]}
    for name in optional:
        if 0 < len(lacking := [table.path.name for table in tables if table.find(name) is None]) < len(tables):
            log.warning("The column %s is absent from %s, so it is n/a there.", name, listed(lacking, 3))
    labels = []
    for number, table in enumerate(tables):
        for name, field in asked.items():
            _require_field(table, name, field)
        for name, column in cells.items():
            if name in required or table.find(name) is not None:
                column += map(canonical, table.column(name, "It is named under [events]."))
            else:
                column += [None] * len(table.rows)
        labels += [(number, line) for line in table.lines]
    return pd.DataFrame(cells, pd.MultiIndex.from_tuples(labels, names=["file", "line"]), dtype="str")


def _require_field(table: Table, name: str, field: Column) -> None:
    if lacking := [column for column in field.column if table.find(column) is None]:
        essential = " Learning cannot be modelled where none does." if name in ("choice", "outcome") else ""
        raise DataError(
            f"{table.path}: there is no column {lacking[0]}; the columns are {listed(table.header, 30)}. If one holds "
            f'each trial\'s {name}, name it in a study description (--config): [events] {name} = "NAME". '
            f"--dry-run drafts one.{essential}"
        )
