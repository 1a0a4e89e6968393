"""Sessions: their runs are analysed side by side, combined and published."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from bids_prl.dataset.fmriprep import Scan
from bids_prl.dataset.images import Image
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import map_files
from bids_prl.errors import UserError, listed
from bids_prl.exclusions import Exclusion, announce
from bids_prl.glm.collinearity import HIGH_INFLATION
from bids_prl.glm.estimates import fixed_effects
from bids_prl.glm.regressors import Design
from bids_prl.stages.first_level import RunResult, analyse_run, memory_for
from bids_prl.stages.job import Job
from bids_prl.stages.scan_plan import Session, stamp_of
from bids_prl.study import FirstLevelOptions

log = logging.getLogger(__name__)

Stamp = Mapping[str, Any]


def analyse_sessions(
    job: Job, fit: StoredFit, root: Path, sessions: Sequence[tuple[Session, str]]
) -> dict[str, UserError]:
    """Each session comes with its key. Returns the faults, by person."""
    options, scans = job.study.first_level, [scan for session, _ in sessions for scan in session.scans]
    tasks = [(s, fit.table(names.trial_table(s.run.key)), stamp_of(job, fit, s.run.participant_id)) for s in scans]
    analyse = partial(_analyse, options.designs_in_use(fit.details["FeedbackApart"]), options)
    failures, records = {}, []
    with closing(job.workers.map(analyse, tasks, "First level", max(map(memory_for, scans)))) as results:
        for session, key in sessions:
            outcomes = list(islice(results, len(session.scans)))
            try:
                runs = _sound_runs(session, outcomes)
            except UserError as error:
                job.output.withdraw(names.glm_record(session.prefix))
                failures[session.participant_id] = error
            else:
                records.append(_publish(job, session, key, runs, fit, root))
    _warn(records, options.motion == "flag")
    return failures


def _analyse(
    designs: Mapping[str, Design], options: FirstLevelOptions, task: tuple[Scan, pd.DataFrame, Stamp], threads: int
) -> RunResult | UserError:
    """One damaged image fails its own person alone."""
    scan, trials, stamp = task
    try:
        return analyse_run(scan, trials, designs, options, stamp, threads)
    except UserError as error:
        return error


def _sound_runs(session: Session, outcomes: Sequence[RunResult | UserError]) -> list[RunResult]:
    runs = []
    for outcome in outcomes:
        if isinstance(outcome, UserError):
            raise outcome
        runs.append(outcome)
    first, *others = session.scans
    grid = Image(first.bold).grid
    for scan in others:
        Image(scan.bold).require_grid(grid, first.bold)
    return runs


def _publish(
    job: Job, session: Session, key: str, runs: Sequence[RunResult], fit: StoredFit, root: Path
) -> dict[str, Any]:
    stamp = stamp_of(job, fit, session.participant_id)
    files = {name: content for run in runs for name, content in run.files.items()}
    dofs, sources = {}, [names.uri("fmriprep", path, root.absolute()) for path in session.sources]
    for contrast in dict.fromkeys(name for run in runs for name in run.estimates):
        used = [run for run in runs if contrast in run.estimates]
        estimate = fixed_effects([run.estimates[contrast] for run in used])
        dofs[contrast] = estimate.dof
        metadata = {**stamp, "DegreesOfFreedom": estimate.dof, "Runs": [run.summary["run"] for run in used]}
        metadata["Sources"] = sources
        for stat, values in (("effect", estimate.effect), ("variance", estimate.variance), ("z", estimate.z)):
            files |= map_files(names.statmap(session.prefix, contrast, stat), values, estimate.voxels, metadata)
    record = {
        **stamp,
        "Settings": job.study.first_level.model_dump(exclude={"exclude"}),
        "Sources": [path.relative_to(root.absolute()).as_posix() for path in session.sources],
        "Seed": fit.details["Seed"],
        "DegreesOfFreedom": dofs,
        "Runs": [run.summary for run in runs],
        "Diagnostics": [row for run in runs for row in run.diagnostics],
        "Exclusions": [vars(each) for each in chain(session.exclusions, *(run.exclusions for run in runs))],
    }
    job.output.publish(names.glm_record(session.prefix), key, files, record)
    return record


def _warn(records: list[dict[str, Any]], flag_motion: bool) -> None:
    announce(Exclusion(**exclusion) for record in records for exclusion in record["Exclusions"])
    if flag_motion and (moved := [run["run"] for record in records for run in record["Runs"] if run["flagged"]]):
        log.warning('Much motion in %s. They stay in, unless [first_level] has motion = "exclude".', listed(moved))
    worst: dict[str, float] = {}
    for row in (row for record in records for row in record["Diagnostics"] if row["kind"] == "contrast"):
        worst[row["name"]] = max(worst.get(row["name"], 0), row["vif"] or 0)
    if high := [f"{name} (up to {value:.1f})" for name, value in worst.items() if value > HIGH_INFLATION]:
        log.warning("Variance inflation is above %d, so these are estimated poorly: %s", HIGH_INFLATION, listed(high))
