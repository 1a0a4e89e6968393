"""Sessions: their runs are analysed side by side, combined and published."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.behavior.exclusions import Exclusion, announce
from bids_prl.behavior.flags import Flag, above, announce_flags
from bids_prl.config.designs import Design
from bids_prl.config.study import FirstLevelOptions
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import map_files
from bids_prl.errors import UserError, listed
from bids_prl.glm.estimates import fixed_effects
from bids_prl.glm.first_level.collinearity import HIGH_INFLATION
from bids_prl.glm.first_level.motion import MAX_JOLT, MAX_MOVED
from bids_prl.glm.voxels import Voxels
from bids_prl.stages.coverage import coverage_flags
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.participant.plan import Session, stamp_of
from bids_prl.stages.participant.run import RunResult, analyse_run
from bids_prl.stages.participant.run_plan import RunPlan

log = logging.getLogger(__name__)

Stamp = Mapping[str, Any]


def analyse_sessions(
    inputs: Inputs, fit: StoredFit, root: Path, sessions: Sequence[tuple[Session, str]]
) -> dict[str, UserError]:
    """Each session comes with its key. Returns the faults, by person."""
    job, plans = inputs.job, [plan for session, _ in sessions for plan in session.runs]
    trials = inputs.trials.groupby("run")

    def task(plan: RunPlan) -> tuple[RunPlan, pd.DataFrame, Stamp]:
        run = plan.scan.run
        own, stored = trials.get_group(run.key).reset_index(drop=True), fit.table(names.trial_table(run.key))
        return plan, own.join(stored[stored.columns.difference(own.columns)]), stamp_of(inputs, fit, run.participant_id)

    analyse, memory = partial(_analyse, inputs.designs, job.study.first_level), max(plan.memory for plan in plans)
    failures, records = {}, []
    with closing(job.workers.map(analyse, list(map(task, plans)), "First level", memory)) as results:
        for session, key in sessions:
            outcomes = list(islice(results, len(session.runs)))
            if errors := [outcome for outcome in outcomes if isinstance(outcome, UserError)]:
                job.output.withdraw(names.glm_record(session.prefix))
                failures[session.participant_id] = errors[0]
            else:
                runs = [outcome for outcome in outcomes if isinstance(outcome, RunResult)]
                records.append(_publish(inputs, session, key, runs, fit, root))
    _warn(records)
    return failures


def _analyse(
    designs: Mapping[str, Design], options: FirstLevelOptions, task: tuple[RunPlan, pd.DataFrame, Stamp], threads: int
) -> RunResult | UserError:
    """One damaged image fails its own person alone."""
    plan, trials, stamp = task
    try:
        return analyse_run(plan, trials, designs, options, stamp, threads)
    except UserError as error:
        return error


def _flags(person: str, runs: Sequence[RunResult]) -> Iterator[Flag]:
    for run in (run.summary for run in runs):
        yield from above(person, "motion", run["moved"], MAX_MOVED, run["run"])
        yield from above(person, "motion_jolt", run["max_fd"], MAX_JOLT, run["run"])
    covered = {run.summary["run"]: estimate.voxels for run in runs for estimate in run.estimates.values()}
    if len(covered) > 1:
        masks = [(person, name, voxels.mask) for name, voxels in covered.items()]
        any_run = np.logical_or.reduce([voxels.mask for voxels in covered.values()])
        yield from coverage_flags(Voxels(any_run, next(iter(covered.values())).affine), masks)


def _publish(
    inputs: Inputs, session: Session, key: str, runs: Sequence[RunResult], fit: StoredFit, root: Path
) -> dict[str, Any]:
    job, stamp = inputs.job, stamp_of(inputs, fit, session.participant_id)
    files = {name: content for run in runs for name, content in run.files.items()}
    dofs, sources = {}, [names.uri("fmriprep", path, root.absolute()) for path in session.sources]
    for contrast in dict.fromkeys(name for run in runs for name in run.estimates):
        used = [run for run in runs if contrast in run.estimates]
        estimate = fixed_effects([run.estimates[contrast] for run in used])
        dofs[contrast] = int(np.max(estimate.dof))
        metadata = {**stamp, "DegreesOfFreedom": dofs[contrast], "Runs": [run.summary["run"] for run in used]}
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
        "Task": vars(inputs.design_facts),
        "Flags": list(map(vars, _flags(session.participant_id, runs))),
        "Exclusions": [vars(each) for each in chain(session.exclusions, *(run.exclusions for run in runs))],
    }
    job.output.publish(names.glm_record(session.prefix), key, files, record)
    return record


def _warn(records: list[dict[str, Any]]) -> None:
    announce(Exclusion(**exclusion) for record in records for exclusion in record["Exclusions"])
    announce_flags(Flag(**flag) for record in records for flag in record["Flags"])
    worst: dict[str, float] = {}
    for row in (row for record in records for row in record["Diagnostics"] if row["kind"] == "contrast"):
        worst[row["name"]] = max(worst.get(row["name"], 0), row["vif"] or 0)
    if high := [f"{name} (up to {value:.1f})" for name, value in worst.items() if value > HIGH_INFLATION]:
        log.warning("Variance inflation is above %d, so these are estimated poorly: %s", HIGH_INFLATION, listed(high))
