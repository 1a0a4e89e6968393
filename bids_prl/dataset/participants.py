"""participants.tsv and sessions.tsv as a cohort."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bids_prl.cohort import Cohort
from bids_prl.dataset.tables import Table, canonical, is_number, read_table, to_numbers
from bids_prl.errors import DataError, MissingInputError, UsageError, listed
from bids_prl.study import CohortOptions


def listed_people(root: Path) -> list[str]:
    table = _participants(root)
    return [] if table is None else list(dict.fromkeys(_identifiers(table, "participant_id", "sub-")))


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
    )
    for name in between:
        if (table.groupby("participant_id")[name].nunique() > 1).any():
            raise UsageError(f"{name} changes between a person's sessions. Under [cohort], list it as `within`.")
    return Cohort(table, between, options.within, options.covariates)


def read_columns(
    root: Path, units: pd.DataFrame, labels: Sequence[str], measures: Sequence[str], complete: bool = True
) -> pd.DataFrame:
    """`units` with more columns, from the person's sessions.tsv where it has them, and else from participants.tsv.

    `labels` stay text. `measures` become numbers if most of their values are.
    """
    participants = _participants(root)
    own_tables = _session_tables(root, units)
    result = units.reset_index(drop=True)
    for name in [*labels, *measures]:
        if name in units:
            continue
        holders = {person: table for person, table in own_tables.items() if table.find(name) is not None}
        if holders:
            lookups = {person: _lookup(table, "session_id", "ses-", name) for person, table in holders.items()}
            values = [lookups.get(row.participant_id, {}).get(row.session) for row in units.itertuples()]
            source = f"{root}/sub-*/sub-*_sessions.tsv"
        elif participants:
            values = list(map(_lookup(participants, "participant_id", "sub-", name).get, units["participant_id"]))
            source = str(participants.path)
        else:
            raise MissingInputError(f"{root / 'participants.tsv'} is missing, and the study needs its column {name}.")
        cells = pd.Series(values, ["_".join(row) for row in units.fillna("").to_numpy()], dtype="str")
        result[name] = checked_column(cells, source, name, name in measures, complete).set_axis(result.index)
    return result


def present_columns(root: Path, names: Sequence[str]) -> list[str]:
    """Those of the names that participants.tsv has."""
    table = _participants(root)
    return [name for name in names if table and table.find(name) is not None]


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


def checked_column(cells: pd.Series, source: str, name: str, may_be_numeric: bool, complete: bool) -> pd.Series:
    if complete and cells.isna().any():
        raise DataError(
            f"{source}: there is no {name} for {listed(cells.index[cells.isna()])}. "
            "Fill it in, or leave them out with `exclude` under [cohort]."
        )
    if may_be_numeric and is_number(cells.dropna().str.replace(",", ".")).mean() > 0.5:
        return to_numbers(cells, lambda who: f"{source}, {name} of {who}")
    spellings: dict[str, str] = {}
    for label in cells.dropna().unique():
        if (other := spellings.setdefault(re.sub(r"\s", "", label).casefold(), label)) != label:
            raise DataError(
                f"{source}: {name} has both {other!r} and {label!r} ({cells.eq(label).idxmax()}), which differ only in "
                "case or spaces. Spell them alike if they are one, or give them distinct names."
            )
    return cells


def _participants(root: Path) -> Table | None:
    path = root / "participants.tsv"
    return read_table(path) if path.exists() or path.is_symlink() else None


def _identifiers(table: Table, column: str, prefix: str) -> list[str]:
    return [prefix + cell.removeprefix(prefix) for cell in table.column(column)]


def _lookup(table: Table, key: str, prefix: str, name: str) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    cells = map(canonical, table.column(name, "It is named in the study description."))
    for line, who, value in zip(table.lines, _identifiers(table, key, prefix), cells, strict=True):
        if values.setdefault(who, value) != value:
            raise DataError(f"{table.path}, line {line}: {who} is listed again with another {name}. Keep one row.")
    return values
