"""The rows of a cohort's events files, and the fields that the study description picks from them."""

from collections.abc import Mapping, Sequence

import pandas as pd

from bids_prl.dataset.tables import Table, canonical, is_among, to_numbers
from bids_prl.errors import DataError, listed
from bids_prl.study import Column, Events


class EventRows:
    """Canonical cells, indexed by file number and line. `trials` holds the one row that stands for each trial."""

    def __init__(self, tables: Sequence[Table], events: Events) -> None:
        self.paths, self.events = [table.path for table in tables], events
        self.all = _read_cells(tables, events)
        self.trials = self.all[self._match(self.all, events.rows)]
        if self.trials.empty:
            found = "; ".join(f"{column} has {listed(self.all[column].dropna().unique())}" for column in events.rows)
            cure = f"No row matches `rows` under [events]: {found}." if len(self.all) else "They have no rows."
            raise DataError(f"{self.paths[0]} and the other events files hold no trials. {cure}")
        if events.trial:
            self._check_trial_numbers()

    def place(self, label: tuple[int, int]) -> str:
        return f"{self.paths[label[0]]}, line {label[1]}"

    def refuse(self, wrong: pd.Series, problem: str, values: pd.Series | None = None) -> None:
        """Stop at the first trial that is `wrong`, if there is one, and show its value."""
        if wrong.any():
            first = wrong.idxmax()
            value = "" if values is None else f" has {values[first]}"
            raise DataError(f"{self.place(first)}{value}: {problem}")

    def text(self, field: Column) -> pd.Series:
        cells = self.trials[field.column]
        if field.rows:
            others = self.all[self._match(self.all, field.rows)]
            if others.empty:
                raise DataError(f"{self.paths[0]}: no row here or in any other events file matches {field.rows}.")
            by_trial = others[field.column].set_axis(self._trial_keys(others))
            cells = by_trial[~by_trial.index.duplicated()].reindex(self._trial_keys(self.trials)).set_axis(cells.index)
        mapped = cells.mask(is_among(cells, field.missing))
        for old, new in field.map.items():
            mapped = mapped.mask(is_among(cells, [old]), canonical(new))
        return mapped

    def seconds(self, field: Column, only: pd.Series | None = None) -> pd.Series:
        cells = self.text(field) if only is None else self.text(field).where(only)
        numbers = to_numbers(cells, lambda label: f"{self.place(label)}, column {field.column}")
        return numbers / 1000 if field.unit == "ms" else numbers

    @staticmethod
    def _match(rows: pd.DataFrame, wanted: Mapping[str, Sequence[str]]) -> pd.Series:
        keep = pd.Series(True, rows.index)
        for column, values in wanted.items():
            keep &= is_among(rows[column], values)
        return keep

    def _trial_keys(self, rows: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([rows.index.get_level_values(0), *(rows[name] for name in self.events.trial)])

    def _check_trial_numbers(self) -> None:
        numbers = self.trials[list(self.events.trial)]
        self.refuse(
            numbers.isna().any(axis=1), "the trial has no number. Keep only trials, with `rows` under [events]."
        )
        self.refuse(
            pd.Series(self._trial_keys(self.trials).duplicated(), numbers.index),
            f"this {listed(self.events.trial)} was used before. Under [events], keep one row a trial with `rows`, "
            "or add the block's column to `trial`.",
        )


def _read_cells(tables: Sequence[Table], events: Events) -> pd.DataFrame:
    """Only the columns in use. One that the study did not ask for may be absent."""
    asked = {
        name: field
        for name, field in events.columns.items()
        if name in {"onset", "choice", "outcome"} | events.model_fields_set
    }
    filters = [
        *events.rows,
        *events.missed,
        *events.trial,
        *events.keep,
        *(name for field in asked.values() for name in field.rows),
    ]
    cells: dict[str, list[str | None]] = {name: [] for name in [*(f.column for f in events.columns.values()), *filters]}
    labels = []
    for number, table in enumerate(tables):
        for name, field in asked.items():
            _require_field(table, name, field.column)
        for name, column in cells.items():
            present = name in filters or table.find(name) is not None
            column += (
                map(canonical, table.column(name, "It is named under [events]."))
                if present
                else [None] * len(table.rows)
            )
        labels += [(number, line) for line in table.lines]
    return pd.DataFrame(cells, pd.MultiIndex.from_tuples(labels, names=["file", "line"]), dtype="str")


def _require_field(table: Table, field: str, column: str) -> None:
    if table.find(column) is None:
        essential = " Learning cannot be modelled where none does." if field in ("choice", "outcome") else ""
        raise DataError(
            f"{table.path}: there is no column {column}; the columns are {listed(table.header, 30)}. "
            f'If one holds each trial\'s {field}, name it in a study description (--config): [events] {field} = "NAME".'
            + essential
        )
