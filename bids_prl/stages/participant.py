"""The participant level: each session's maps, from the cohort's fit and fMRIPrep's images."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from bids_prl import __version__
from bids_prl.dataset.confounds import read_confounds
from bids_prl.dataset.fmriprep import Fmriprep, Scan, locate_fmriprep
from bids_prl.dataset.images import Image, read_mask
from bids_prl.dataset.runs import by_session
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import Files, digest, map_files
from bids_prl.errors import DataError, NothingSelectedError, UserError, listed
from bids_prl.exclusions import Exclusion, announce
from bids_prl.glm.default_designs import default_designs
from bids_prl.glm.estimates import fixed_effects
from bids_prl.progress import parallel_map
from bids_prl.stages.behavior import require_named_model, require_regressors, run_behavior
from bids_prl.stages.first_level import RunResult, analyse_run
from bids_prl.stages.inputs import Inputs
from bids_prl.study import FirstLevelOptions

log = logging.getLogger(__name__)

_HIGH_INFLATION = 5


@dataclass(frozen=True)
class Session:
    prefix: str
    scans: list[Scan]
    exclusions: list[Exclusion]

    @property
    def participant_id(self) -> str:
        return self.scans[0].run.participant_id

    @property
    def sources(self) -> list[Path]:
        return [path for scan in self.scans for path in (scan.bold, scan.mask, scan.confounds)]

    @property
    def fingerprint(self) -> list[Any]:
        """Changes when an input does, without reading the images."""
        timings = [(scan.repetition_time, scan.start_time) for scan in self.scans]
        return [timings, [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in self.sources]]


def settings_hash(options: FirstLevelOptions) -> str:
    return digest(options.model_dump(exclude={"exclude"}, exclude_defaults=True))


def run_participant(inputs: Inputs) -> StoredFit:
    job, options = inputs.job, inputs.job.study.first_level
    root = locate_fmriprep(job.bids_dir, job.derivatives)
    job.output.check([root])
    sessions = _plan(inputs, root)
    require_named_model(job)
    fit = run_behavior(inputs)
    require_regressors(fit)
    designs = default_designs(fit.details["FeedbackApart"])
    job.output.prepare(
        {name: f"The design matrix for the contrasts {listed(d.contrasts)}." for name, d in designs.items()}
    )
    if job.fit_dir:
        tables = [names.trial_table(run.key) for run in inputs.runs]
        job.output.write(fit.files([*tables, *map(names.sidecar, tables)]))

    shared = {"SettingsHash": settings_hash(options), "Model": fit.details["Model"]}
    stamps = {run.participant_id: {"FitHash": fit.hash_for(run.participant_id), **shared} for run in inputs.runs}
    keys = {
        s.prefix: digest(stamps[s.participant_id], s.fingerprint, list(map(vars, s.exclusions)), __version__)
        for s in sessions
    }
    stale = [s for s in sessions if not job.output.is_current(names.glm_record(s.prefix), keys[s.prefix])]
    log.info("First level: %d sessions to analyse, %d up to date.", len(stale), len(sessions) - len(stale))

    def analyse(scan: Scan) -> RunResult | UserError:
        try:
            return analyse_run(
                scan, fit.table(names.trial_table(scan.run.key)), designs, options, stamps[scan.run.participant_id]
            )
        except UserError as error:
            return error

    results = parallel_map(analyse, [scan for session in stale for scan in session.scans], job.threads, "First level")
    inflation: dict[str, float] = {}
    failures, flagged, exclusions = {}, [], []
    for session in stale:
        outcomes = list(islice(results, len(session.scans)))
        runs = [run for run in outcomes if isinstance(run, RunResult)]
        try:
            _require_sound(session, outcomes)
        except UserError as error:
            job.output.withdraw(names.glm_record(session.prefix))
            failures[session.participant_id] = error
            continue
        left_out = [*session.exclusions, *(exclusion for run in runs for exclusion in run.exclusions)]
        stamp = stamps[session.participant_id]
        files, dofs = _session_files(session.prefix, runs, stamp)
        details = {
            **stamp,
            "Settings": options.model_dump(exclude={"exclude"}),
            "Sources": [path.relative_to(root.absolute()).as_posix() for path in session.sources],
            "DegreesOfFreedom": dofs,
            "Runs": [run.summary for run in runs],
            "Exclusions": list(map(vars, left_out)),
        }
        job.output.publish(names.glm_record(session.prefix), keys[session.prefix], files, details)
        exclusions += left_out
        flagged += [run.summary["run"] for run in runs if run.summary["flagged"]]
        for run in runs:
            inflation |= {name: max(value, inflation.get(name, 0)) for name, value in run.inflation.items()}
    results.close()
    _warn(exclusions, flagged, inflation)
    if failures:
        first = next(iter(failures.values()))
        raise type(first)(
            f"{listed(failures)} failed"
            + ("; the others are done" if len(failures) < len(sessions) else "")
            + f". {first}"
        )
    return fit


def _plan(inputs: Inputs, root: Path) -> list[Session]:
    """Match every run to its files, so that a gap shows before the fit and not after it."""
    job = inputs.job
    runs, skipped = inputs.imaged_runs()
    announce(exclusion for exclusion in skipped if exclusion.participant_id in job.participants)
    if not runs and not job.participants:
        raise NothingSelectedError(
            f"{job.bids_dir}: no run is left to image ({skipped[0].reason}). The level `behavior` needs none."
        )
    fmriprep = Fmriprep(root, job.bids_dir, inputs.task, job.participants)
    space = fmriprep.choose_space(job.study.space)
    sessions = []
    for (person, session), own in by_session(runs).items():
        scans = [fmriprep.scan(run, space) for run in own]
        unmatched = [
            Exclusion(person, "participant", stem, "the image has no events file")
            for stem in fmriprep.without_events(scans[0], inputs.found)
        ]
        sessions.append(
            Session(names.session_prefix(person, session, inputs.task, space.partition(":")[0]), scans, unmatched)
        )
    for session_plan in sessions[:1]:  # a mistyped confound shows in any table
        read_confounds(session_plan.scans[0].confounds, job.study.first_level.confounds)
    timed = (
        set(inputs.trials["run"][inputs.trials["feedback_onset"].notna()])
        if "feedback_onset" in inputs.trials
        else set()
    )
    if untimed := [run for run in runs if run.key not in timed]:
        raise DataError(
            f"{untimed[0].path}: the GLM needs to know when feedback appeared. Under [events], write "
            'feedback_onset = "NAME" for a column that says so or, if it came with the response, '
            'feedback_onset = { column = "response_time", after_onset = true }.'
        )
    return sessions


def _require_sound(session: Session, outcomes: Sequence[RunResult | UserError]) -> None:
    for outcome in outcomes:
        if isinstance(outcome, UserError):
            raise outcome
    first, *others = session.scans
    for scan in others:
        Image(scan.bold).require_grid(read_mask(first.mask), first.bold)


def _session_files(prefix: str, runs: Sequence[RunResult], stamp: Mapping[str, Any]) -> tuple[Files, dict[str, Any]]:
    files = {name: content for run in runs for name, content in run.files.items()}
    dofs = {}
    for contrast in dict.fromkeys(name for run in runs for name in run.estimates):
        used = [run for run in runs if contrast in run.estimates]
        estimate = fixed_effects([run.estimates[contrast] for run in used])
        dofs[contrast] = estimate.dof
        metadata = {**stamp, "DegreesOfFreedom": estimate.dof, "Runs": [run.summary["run"] for run in used]}
        for stat, values in (("effect", estimate.effect), ("variance", estimate.variance), ("z", estimate.z)):
            files |= map_files(names.statmap(prefix, contrast, stat), values, estimate.voxels, metadata)
    return files, dofs


def _warn(exclusions: list[Exclusion], flagged: list[str], inflation: Mapping[str, float]) -> None:
    announce(exclusions)
    if flagged:
        log.warning("Much motion in %s. They stay in unless `exclude` under [first_level] lists them.", listed(flagged))
    if high := [f"{name} (up to {value:.1f})" for name, value in inflation.items() if value > _HIGH_INFLATION]:
        log.warning(
            "Variance inflation is above %d for %s: these effects are estimated poorly.", _HIGH_INFLATION, listed(high)
        )
