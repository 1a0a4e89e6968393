"""What participants.tsv, sessions.tsv and phenotype/ say of people and sessions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from bids_prl.config.events import Column, named
from bids_prl.config.values import canonical
from bids_prl.dataset.fields import FieldReader
from bids_prl.dataset.tables import Table, read_table
from bids_prl.dataset.variables import as_label, order_of_labels
from bids_prl.errors import DataError, MissingInputError, listed, suggestion

_PREFIXES = {"participant_id": "sub-", "session_id": "ses-"}


@dataclass(frozen=True)
class BidsVariables:
    """A column comes from the person's sessions.tsv, else from participants.tsv, else from a table in phenotype/."""

    source: Path
    by_session: Mapping[str, Mapping[str, Column]] = field(default_factory=dict)

    @property
    def listed_people(self) -> list[str]:
        return list(dict.fromkeys(_identifiers(self._participants, "participant_id"))) if self._participants else []

    def has(self, name: str) -> bool:
        table = self._participants
        return table is not None and table.find(name) is not None and any(map(canonical, table.column(name)))

    def cells(self, units: pd.DataFrame, name: str) -> tuple[list[str | None], str]:
        who = list(zip(units["participant_id"], units.get("session", [None] * len(units)), strict=True))
        if holders := self._session_tables(units, name):
            lookups = {person: _lookup(table, ["session_id"], named(name)) for person, table in holders.items()}
            values = [lookups.get(person, {}).get((session,)) for person, session in who]
            return values, f"{self.source}/sub-*/sub-*_sessions.tsv"
        if fields := self.by_session.get(name):
            tables = {session: self._table_with(field.column[0]) for session, field in fields.items()}
            lookups = {_prefixed("session_id", s): _lookup(tables[s], ["participant_id"], f) for s, f in fields.items()}
            values = [lookups.get(session, {}).get((person,)) for person, session in who]
            return values, listed({table.path: None for table in tables.values()})
        table = self._table_with(name)
        by_session = "session" in units and table.find("session_id") is not None
        keys = ["participant_id", "session_id"] if by_session else ["participant_id"]
        lookup = _lookup(table, keys, named(name))
        return [lookup.get(key[: len(keys)]) for key in who], str(table.path)

    def session_order(self, sessions: pd.DataFrame) -> pd.Series:
        """By acq_time, where all have one."""
        if self._session_tables(sessions, "acq_time"):
            times = pd.Series(self.cells(sessions, "acq_time")[0], sessions.index, dtype="str")
            if times.notna().all():
                return times.groupby(sessions["participant_id"]).rank("dense").rename("session order")
        return order_of_labels(sessions["session"])

    @cached_property
    def _participants(self) -> Table | None:
        path = self.source / "participants.tsv"
        return read_table(path) if path.exists() or path.is_symlink() else None

    def _session_tables(self, units: pd.DataFrame, name: str) -> dict[str, Table]:
        """By person, those that have the column."""
        people = dict.fromkeys(units["participant_id"] if "session" in units else ())
        paths = {person: self.source / person / f"{person}_sessions.tsv" for person in people}
        tables = {person: read_table(path) for person, path in paths.items() if path.exists()}
        return {person: table for person, table in tables.items() if table.find(name) is not None}

    def _table_with(self, name: str) -> Table:
        participants, path = self._participants, self.source / "participants.tsv"
        if participants and participants.find(name) is not None:
            return participants
        phenotypes = [read_table(path) for path in sorted(self.source.glob("phenotype/[!.]*.tsv"))]
        holders = [table for table in phenotypes if table.find(name) is not None]
        if len(holders) > 1:
            raise DataError(f"{listed(table.path for table in holders)} each have a column {name}. Rename all but one.")
        if holders:
            return holders[0]
        if participants is None and not phenotypes:
            raise MissingInputError(f"{path} is missing, and the study needs its column {name}.")
        known = [column for table in filter(None, [participants, *phenotypes]) for column in table.header]
        place = f"{path} and phenotype/" if phenotypes else path
        raise DataError(
            f"{place}: there is no column {name}. {suggestion(name, known)} It is named in the study description."
        )


def _prefixed(key: str, label: str) -> str:
    return f"{_PREFIXES[key]}{label.removeprefix(_PREFIXES[key])}"


def _identifiers(table: Table, key: str) -> list[str]:
    return [_prefixed(key, cell) for cell in table.column(key)]


def _lookup(table: Table, keys: list[str], field: Column) -> dict[tuple[str, ...], str | None]:
    def cells_of(part: Column) -> pd.DataFrame:
        spell = as_label if part == named(part.column[0]) else canonical
        columns = {
            name: list(map(spell, table.column(name, "It is named in the study description."))) for name in part.column
        }
        return pd.DataFrame(columns, table.lines, dtype="str")

    def refuse(wrong: pd.Series, problem: str, values: pd.Series) -> None:
        if wrong.any():
            raise DataError(f"{table.path}, line {wrong.idxmax()} has {values[wrong.idxmax()]}: {problem}")

    found: dict[tuple[str, ...], str | None] = {}
    identities = zip(*(_identifiers(table, key) for key in keys), strict=True)
    cells = FieldReader(str(table.path), cells_of, refuse).values(field)
    for who, (line, cell) in zip(identities, cells.items(), strict=True):
        if found.setdefault(who, value := cell if isinstance(cell, str) else None) != value:
            raise DataError(
                f"{table.path}, line {line}: {'_'.join(who)} is listed again with another {field.name}. Keep one row."
            )
    return found
