"""The participant level: each session's maps, from the cohort's fit and fMRIPrep's images."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from bids_prl.dataset.fmriprep import Scan
from bids_prl.dataset.images import Image, read_mask
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import map_files
from bids_prl.errors import UsageError, UserError, listed
from bids_prl.exclusions import Exclusion, announce
from bids_prl.glm.estimates import fixed_effects
from bids_prl.glm.inflation import HIGH_INFLATION
from bids_prl.glm.regressors import Design, check_regressors
from bids_prl.stages.first_level import RunResult, analyse_run, memory_for
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.job import Job
from bids_prl.stages.scan_plan import Session, stamp_of
from bids_prl.study import FirstLevelOptions

log = logging.getLogger(__name__)

Stamp = Mapping[str, Any]


def run_participant(inputs: Inputs, fit: StoredFit, root: Path, sessions: list[Session]) -> None:
    job, options = inputs.job, inputs.job.study.first_level
    _check_designs(inputs, fit)
    designs = options.designs_in_use(fit.details["FeedbackApart"])
    described = {name: f"The design for the contrasts {listed(d.contrasts)}." for name, d in designs.items()}
    job.output.prepare(described, raw=job.bids_dir, fmriprep=root)
    if job.fit_dir or not inputs.whole_cohort:
        tables = [names.trial_table(run.key) for run in inputs.runs]
        job.output.write(fit.files([*tables, *map(names.sidecar, tables)]))

    stamp = partial(stamp_of, job, fit)
    keyed = ((session, session.key(job, fit)) for session in sessions)
    stale = {s.prefix: (s, key) for s, key in keyed if not job.output.is_current(names.glm_record(s.prefix), key)}
    log.info("First level: %d sessions to analyse, %d up to date.", len(stale), len(sessions) - len(stale))
    scans = [scan for session, _ in stale.values() for scan in session.scans]
    tasks = [(scan, fit.table(names.trial_table(scan.run.key)), stamp(scan.run.participant_id)) for scan in scans]
    memory = max(map(memory_for, scans), default=1)
    results = job.workers.map(partial(_analyse, designs, options), tasks, "First level", memory)
    failures, records = {}, []
    for session, session_key in stale.values():
        try:
            runs = _sound_runs(session, list(islice(results, len(session.scans))))
        except UserError as error:
            job.output.withdraw(names.glm_record(session.prefix))
            failures[session.participant_id] = error
        else:
            records.append(_publish(job, session, session_key, runs, fit, root))
    list(results)  # lets the progress bar finish
    _warn(records, options.motion == "flag")
    if failures:
        first, others = next(iter(failures.values())), "; the others are done" * (len(failures) < len(sessions))
        raise type(first)(f"{listed(failures)} failed{others}. {first}")


def _check_designs(inputs: Inputs, fit: StoredFit) -> None:
    designs, values = inputs.job.study.first_level.designs, fit.details["Values"]
    try:
        check_regressors(designs, inputs.trials, values)
    except UsageError:  # what this job's people lack, others in the fit may have
        tables = [name for name in fit.members if name.endswith(names.trial_table(""))]
        check_regressors(designs, pd.concat(map(fit.table, tables)), values)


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
    for scan in others:
        Image(scan.bold).require_grid(read_mask(first.mask), first.bold)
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
