"""participants.tsv, sessions.tsv and phenotype/ as a cohort."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bids_prl.behavior.cohort import Cohort
from bids_prl.config.events import Column, named
from bids_prl.config.study import CohortOptions
from bids_prl.config.values import canonical
from bids_prl.dataset.fields import FieldReader
from bids_prl.dataset.tables import Table, read_table
from bids_prl.dataset.variables import as_label, checked_column
from bids_prl.errors import DataError, MissingInputError, UsageError, listed, suggestion

MAX_CELLS = 48

_PREFIXES = {"participant_id": "sub-", "session_id": "ses-"}


def listed_people(root: Path) -> list[str]:
    table = _participants(root)
    return [] if table is None else list(dict.fromkeys(_identifiers(table, "participant_id")))


def read_cohort(root: Path, sessions: pd.DataFrame, options: CohortOptions) -> Cohort:
    """`sessions` has a row for each participant_id and, where the dataset has them, session."""
    participants = _participants(root)
    between = options.between
    if between is None:
        has_groups = (
            participants
            and participants.find("group") is not None
            and any(map(canonical, participants.column("group")))
        )
        between = ("group",) if has_groups else ()
    names = [*between, *options.within, *options.covariates]
    if len(set(names)) < len(names):
        raise UsageError(f"[cohort] names a column twice: {listed(names)}. Give each one role.")
    if options.within and "session" not in sessions:
        raise UsageError(f"[cohort] has within factors, but the events in {root} have no sessions. Remove `within`.")
    table = read_columns(
        root,
        sessions if options.within else sessions[["participant_id"]].drop_duplicates(),
        [*between, *options.within],
        options.covariates,
        options,
    )
    for name in between:
        if (table.groupby("participant_id")[name].nunique() > 1).any():
            raise UsageError(f"{name} changes between a person's sessions. Under [cohort], list it as `within`.")
    cohort = Cohort(table, between, options.within, options.covariates)
    if len(cohort.cells) > MAX_CELLS:
        raise UsageError(
            f"The levels of {listed(cohort.factors)} in {root} form {len(cohort.cells)} cells, and the limit is "
            f"{MAX_CELLS}. Under [cohort], list a measurement as one of the `covariates`."
        )
    return cohort


def read_columns(
    root: Path,
    units: pd.DataFrame,
    labels: Sequence[str],
    measures: Sequence[str],
    options: CohortOptions | None = None,
    complete: bool = True,
) -> pd.DataFrame:
    """`units` with more columns: from the person's sessions.tsv, else participants.tsv, else a table in phenotype/.

    `labels` stay text. `measures` become numbers if most of their values are.
    """
    options, own_tables = options or CohortOptions(), _session_tables(root, units)
    result = units.reset_index(drop=True)
    who = list(zip(result["participant_id"], result.get("session", [None] * len(result)), strict=True))
    for name in (name for name in [*labels, *measures] if name not in units):
        if holders := {person: table for person, table in own_tables.items() if table.find(name) is not None}:
            lookups = {person: _lookup(table, ["session_id"], named(name)) for person, table in holders.items()}
            values = [lookups.get(person, {}).get((session,)) for person, session in who]
            source = f"{root}/sub-*/sub-*_sessions.tsv"
        elif fields := options.by_session.get(name):
            tables = {session: _table_with(root, field.column[0]) for session, field in fields.items()}
            lookups = {_prefixed("session_id", s): _lookup(tables[s], ["participant_id"], f) for s, f in fields.items()}
            values = [lookups.get(session, {}).get((person,)) for person, session in who]
            source = listed({table.path: None for table in tables.values()})
        else:
            table = _table_with(root, name)
            by_session = "session" in units and table.find("session_id") is not None
            keys = ["participant_id", "session_id"] if by_session else ["participant_id"]
            lookup = _lookup(table, keys, named(name))
            values, source = [lookup.get(key[: len(keys)]) for key in who], str(table.path)
        cells = pd.Series(values, ["_".join(filter(None, key)) for key in who], dtype="str")
        column = checked_column(cells, source, name, name in measures, complete, options.real_values)
        result[name] = column.set_axis(result.index)
    return result


def present_columns(root: Path, names: Sequence[str]) -> list[str]:
    """Those of the names that participants.tsv has."""
    table = _participants(root)
    return [name for name in names if table and table.find(name) is not None]


def _table_with(root: Path, name: str) -> Table:
    participants = _participants(root)
    if participants and participants.find(name) is not None:
        return participants
    phenotypes = [read_table(path) for path in sorted(root.glob("phenotype/[!.]*.tsv"))]
    holders = [table for table in phenotypes if table.find(name) is not None]
    if len(holders) > 1:
        raise DataError(f"{listed(table.path for table in holders)} each have a column {name}. Rename all but one.")
    if holders:
        return holders[0]
    if participants is None and not phenotypes:
        raise MissingInputError(f"{root / 'participants.tsv'} is missing, and the study needs its column {name}.")
    known = [column for table in filter(None, [participants, *phenotypes]) for column in table.header]
    place = f"{root / 'participants.tsv'} and phenotype/" if phenotypes else root / "participants.tsv"
    raise DataError(
        f"{place}: there is no column {name}. {suggestion(name, known)} It is named in the study description."
    )


def session_order(root: Path, sessions: pd.DataFrame) -> pd.Series | None:
    """Each session's rank within its person, by acq_time or else by label. Words give no order, only an identity."""
    if "session" not in sessions:
        return None
    labels = sessions["session"].str.removeprefix("ses-")
    if any(table.find("acq_time") is not None for table in _session_tables(root, sessions).values()):
        times = read_columns(root, sessions, ["acq_time"], [], complete=False)["acq_time"].set_axis(sessions.index)
        if times.notna().all():
            return times.groupby(sessions["participant_id"]).rank("dense").rename("session order")
    return labels.astype(int).rename("session order") if labels.str.isdecimal().all() else labels


def _session_tables(root: Path, units: pd.DataFrame) -> dict[str, Table]:
    paths = {
        person: root / person / f"{person}_sessions.tsv" for person in units["participant_id"] if "session" in units
    }
    return {person: read_table(path) for person, path in paths.items() if path.exists()}


def _participants(root: Path) -> Table | None:
    path = root / "participants.tsv"
    return read_table(path) if path.exists() or path.is_symlink() else None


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
