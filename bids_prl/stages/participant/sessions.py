"""Sessions: their runs are analysed side by side, combined and published."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.behavior.exclusions import announce
from bids_prl.behavior.flags import Flag, above, announce_flags
from bids_prl.config.designs import Design
from bids_prl.config.study import FirstLevelOptions
from bids_prl.derivatives import names
from bids_prl.derivatives.fits import CohortFit
from bids_prl.derivatives.formats import map_files
from bids_prl.derivatives.output import Output
from bids_prl.derivatives.records import SessionRecord
from bids_prl.errors import UserError, listed
from bids_prl.glm.estimates import fixed_effects
from bids_prl.glm.first_level.collinearity import HIGH_INFLATION
from bids_prl.glm.first_level.motion import MAX_JOLT, MAX_MOVED
from bids_prl.glm.voxels import Voxels
from bids_prl.stages.coverage import coverage_flags
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.participant.plan import Session
from bids_prl.stages.participant.run import RunResult, analyse_run
from bids_prl.stages.participant.run_plan import RunPlan

log = logging.getLogger(__name__)

Stamp = Mapping[str, Any]


def analyse_sessions(
    inputs: Inputs, fit: CohortFit, sessions: Sequence[tuple[Session, SessionRecord]]
) -> dict[str, UserError]:
    """Each session comes with the beginning of its record. Returns the faults, by person."""
    job, tasks = inputs.job, []
    for session, record in sessions:
        own = pd.concat(map(inputs.trials_of, inputs.runs_of[session.participant_id]), ignore_index=True)
        trials = own.join(fit.values_of(session.participant_id))
        tasks += [(plan, trials[trials["run"] == plan.scan.run.key], _stamp(record)) for plan in session.runs]
    analyse = partial(_analyse, inputs.designs, job.study.first_level)
    failures, records = {}, []
    with closing(job.workers.map(analyse, tasks, "First level", max(plan.memory for plan, _, _ in tasks))) as results:
        for session, record in sessions:
            outcomes = list(islice(results, len(session.runs)))
            if errors := [outcome for outcome in outcomes if isinstance(outcome, UserError)]:
                job.output.withdraw(session.record_name)
                failures[session.participant_id] = errors[0]
            else:
                runs = [outcome for outcome in outcomes if isinstance(outcome, RunResult)]
                records.append(_publish(job.output, session, record, runs))
    _warn(records)
    return failures


def _stamp(record: SessionRecord) -> Stamp:
    return {"RegressorsHash": record.regressors_key, "SettingsHash": record.settings_key, "Model": record.model}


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


def _publish(output: Output, session: Session, record: SessionRecord, runs: Sequence[RunResult]) -> SessionRecord:
    files = {name: content for run in runs for name, content in run.files.items()}
    dofs, sources = {}, [f"bids:fmriprep:{path}" for path in record.sources]
    for contrast in dict.fromkeys(name for run in runs for name in run.estimates):
        used = [run for run in runs if contrast in run.estimates]
        estimate = fixed_effects([run.estimates[contrast] for run in used])
        dofs[contrast] = int(np.max(estimate.dof))
        about = {"DegreesOfFreedom": dofs[contrast], "Runs": [run.summary["run"] for run in used], "Sources": sources}
        for stat, values in (("effect", estimate.effect), ("variance", estimate.variance), ("z", estimate.z)):
            name = names.statmap(session.prefix, contrast, stat)
            files |= map_files(name, values, estimate.voxels, {**_stamp(record), **about})
    found = {
        "degrees_of_freedom": dofs,
        "runs": [run.summary for run in runs],
        "diagnostics": [row for run in runs for row in run.diagnostics],
        "flags": list(_flags(session.participant_id, runs)),
        "exclusions": list(chain(record.exclusions, *(run.exclusions for run in runs))),
    }
    output.publish(session.record_name, record := record.model_copy(update=found), files)
    return record


def _warn(records: list[SessionRecord]) -> None:
    announce(exclusion for record in records for exclusion in record.exclusions)
    announce_flags(flag for record in records for flag in record.flags)
    worst: dict[str, float] = {}
    for row in (row for record in records for row in record.diagnostics if row["kind"] == "contrast"):
        worst[row["name"]] = max(worst.get(row["name"], 0), row["vif"] or 0)
    if high := [f"{name} (up to {value:.1f})" for name, value in worst.items() if value > HIGH_INFLATION]:
        log.warning("Variance inflation is above %d, so these are estimated poorly: %s", HIGH_INFLATION, listed(high))
