"""Choosing the events files of one task, and putting them in order of time."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from bids_prl.behavior.exclusions import Exclusion
from bids_prl.config.events import Events
from bids_prl.config.values import canonical
from bids_prl.dataset.events import decode_trials
from bids_prl.dataset.layout import BidsFile, find_files, parse_entities, require_dataset
from bids_prl.dataset.tables import read_table
from bids_prl.errors import DataError, MissingInputError, NothingSelectedError, UsageError, listed, suggestion

log = logging.getLogger(__name__)


def find_runs(
    root: Path, task: str | None, events: Events, people: Collection[str] = ()
) -> tuple[list[BidsFile], list[Exclusion]]:
    """The task's events files, and the strays among them, such as copies, that are passed over."""
    require_dataset(root)
    endings = [f"_{suffix}.tsv" for suffix in ([events.suffix] if events.suffix else ["events", "beh"])]
    files = [f for f in find_files(root, endings, people) if {"sub", "task"} <= f.entities.keys()]
    with_events = {f.entities["task"] for f in files if f.path.name.endswith(endings[0])}
    files = [f for f in files if f.path.name.endswith(endings[0]) or f.entities["task"] not in with_events]
    if not files and people:
        raise NothingSelectedError(f"{root}: there are no events files for {listed(people)}. Check the labels.")
    if not files:
        raise MissingInputError(f"{root}: there are no sub-*_task-*{endings[0]} files, and so no choices to model.")
    if events.folder:
        folders = {file.path.parent.name for file in files}
        if events.folder not in folders:
            raise NothingSelectedError(
                f"{root}: no {events.folder} folder has events. {suggestion(events.folder, folders)}"
            )
        files = [file for file in files if file.path.parent.name == events.folder]
    by_task = defaultdict(list)
    for file in files:
        by_task[file.entities["task"]].append(file)
    task = task.removeprefix("task-") if task else _task_with_choices(root, by_task, events.choice.column[0])
    if task not in by_task:
        raise NothingSelectedError(f"{root}: there are no events of task {task}. {suggestion(task, by_task)}")
    in_order = {file.participant_id for file in by_task[task] if file.is_valid}
    runs, strays = [], []
    for file in by_task[task]:
        if file.is_valid or file.participant_id not in in_order:
            runs.append(file)
        else:
            name = file.path.relative_to(file.root).as_posix()
            strays.append(Exclusion(file.participant_id, "behavior", name, "its name or folder is not one of BIDS"))
    _refuse_twins(runs)
    return sorted(runs, key=lambda f: (f.participant_id, f.session or "", f.entities.get("run", "").zfill(9))), strays


def read_trials(
    runs: Sequence[BidsFile], events: Events, sees_all: bool = True
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """The trial table, in which `run` is the key of an events file."""
    sources = pd.DataFrame(
        [(r.participant_id, r.session, r.key) for r in runs], columns=["participant_id", "session", "run"], dtype="str"
    )
    tables = [read_table(run.path) for run in runs]
    trials, exclusions = decode_trials(tables, sources.dropna(axis=1, how="all"), events, sees_all)
    return trials.reset_index(drop=True), exclusions


def by_session(runs: Sequence[BidsFile]) -> dict[tuple[str, str | None], list[BidsFile]]:
    sessions = defaultdict(list)
    for run in runs:
        sessions[run.participant_id, run.session].append(run)
    return sessions


def in_order_of_acquisition(runs: Sequence[BidsFile]) -> list[BidsFile]:
    """Each session's runs by the acq_time of scans.tsv where all have one, and else as they came."""
    ordered = []
    for session in by_session(runs).values():
        times = {run: _acquisition_time(run) for run in session}
        ordered += session if None in times.values() else sorted(session, key=lambda run: pd.Timestamp(times[run]))
    return ordered


def matching(runs: Sequence[BidsFile], patterns: Sequence[str], option: str, whole_cohort: bool) -> list[BidsFile]:
    """The runs that patterns such as "sub-01" or "sub-02_run-1" name. In a whole cohort each must name some."""
    found = set()
    for pattern in patterns:
        entities = parse_entities(pattern) or {"sub": pattern}
        named = {run for run in runs if run.has(entities)}
        if not named and whole_cohort:
            raise UsageError(f'{option} lists {pattern}, which matches no events file. Write it as "{runs[0].stem}".')
        found |= named
    return [run for run in runs if run in found]


def _task_with_choices(root: Path, by_task: dict[str, list[BidsFile]], column: str) -> str:
    if len(by_task) == 1:
        return next(iter(by_task))
    tables = {task: read_table(files[0].path) for task, files in by_task.items()}
    candidates = [task for task, table in tables.items() if table.find(column) is not None]
    if len(candidates) > 1:
        raise UsageError(f"{root}: several tasks have choices: {listed(candidates)}. Choose one with --task.")
    task = candidates[0] if candidates else next(iter(by_task))  # reading it then says what it lacks
    if candidates:
        log.info("Analysing task %s: no other has a %s column.", task, column)
    return task


def _refuse_twins(runs: list[BidsFile]) -> None:
    seen: dict[object, BidsFile] = {}
    for run in runs:
        if (twin := seen.setdefault(run.identity, run)) is not run:
            folder = run.path.parent.name
            cure = (
                "Remove one." if folder == twin.path.parent.name else f'Choose one under [events]: folder = "{folder}".'
            )
            raise DataError(f"{twin.path} and {run.path} describe the same run, whose trials would count twice. {cure}")


def _acquisition_time(run: BidsFile) -> pd.Timestamp | None:
    name = "_".join(filter(None, [run.participant_id, run.session, "scans.tsv"]))
    scans = _scan_times(run.path.parent.parent / name)
    return min((time for scan, time in scans.items() if scan.has(run.entities)), default=None)


def _scan_times(path: Path) -> dict[BidsFile, pd.Timestamp]:
    if not path.exists() or (table := read_table(path)).find("acq_time") is None:
        return {}
    times = {}
    for line, name, time in zip(table.lines, table.column("filename"), table.column("acq_time"), strict=True):
        try:
            if canonical(time):
                times[BidsFile(path.parent, path.parent / name)] = pd.to_datetime(time, format="ISO8601", utc=True)
        except ValueError:
            raise DataError(f"{path}, line {line}: write acq_time as 2020-12-31T14:05:00, not as {time}.") from None
    return times
