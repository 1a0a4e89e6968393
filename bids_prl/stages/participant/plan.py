"""Every run matched to its files and checked against the designs, so that a gap shows before the fit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids_prl import __version__
from bids_prl.behavior.exclusions import Exclusion, announce
from bids_prl.dataset.fmriprep import Fmriprep, Scan
from bids_prl.dataset.images import Image
from bids_prl.dataset.layout import BidsFile
from bids_prl.dataset.runs import by_session
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import digest
from bids_prl.errors import DataError, NothingSelectedError
from bids_prl.runtime.progress import progress_bar
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.participant.run_plan import RunPlan, plan_run


@dataclass(frozen=True)
class Session:
    prefix: str
    runs: list[RunPlan]
    exclusions: list[Exclusion]

    @property
    def scans(self) -> list[Scan]:
        return [run.scan for run in self.runs]

    @property
    def participant_id(self) -> str:
        return self.scans[0].run.participant_id

    @property
    def sources(self) -> list[Path]:
        return [path for scan in self.scans for path in (scan.bold, scan.mask, scan.confounds)]

    def key(self, inputs: Inputs, fit: StoredFit) -> str:
        """Changes when anything that the maps depend on does. Images are judged by size and date, not read."""
        timings = [(scan.repetition_time, scan.start_time) for scan in self.scans]
        files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in self.sources]
        return digest(
            stamp_of(inputs, fit, self.participant_id), timings, files, list(map(vars, self.exclusions)), __version__
        )


def stamp_of(inputs: Inputs, fit: StoredFit, participant_id: str) -> dict[str, Any]:
    return {
        "FitHash": fit.hash_for(participant_id),
        "SettingsHash": inputs.settings_hash,
        "Model": fit.details["Model"],
    }


def plan_sessions(inputs: Inputs, root: Path) -> tuple[str, list[Session]]:
    """The space, and the sessions of this job."""
    job = inputs.job
    runs, skipped = inputs.imaged_runs()
    announce(exclusion for exclusion in skipped if exclusion.participant_id in job.participants)
    if not runs and not job.participants:
        raise NothingSelectedError(
            f"{job.bids_dir}: no run is left to image ({skipped[0].reason}). The level `behavior` needs none."
        )
    fmriprep = Fmriprep(root, job.bids_dir, inputs.task, job.participants)
    space = fmriprep.choose_space(job.study.space)
    scans = {run: fmriprep.scan(run, space) for run in runs}
    _check_times(inputs, runs)
    label, sessions, trials = space.partition(":")[0], [], inputs.trials.groupby("run")
    with progress_bar("Checking images", len(runs)) as bar:
        for (person, session), own in by_session(runs).items():
            plans = [plan_run(scans[r], trials.get_group(r.key), inputs.designs, job.study.first_level) for r in own]
            _check_together([plan.scan for plan in plans])
            stems = fmriprep.without_events(scans[own[0]], inputs.found)
            unmatched = [Exclusion(person, "participant", stem, "the image has no events file") for stem in stems]
            sessions.append(Session(names.session_prefix(person, session, inputs.task, label), plans, unmatched))
            bar.update(len(own))
    return label, sessions


def _check_together(scans: list[Scan]) -> None:
    """A session's runs each have an image of their own, and share one grid."""
    seen: dict[Path, Scan] = {}
    grid = Image(scans[0].bold).grid
    for scan in scans:
        if (twin := seen.setdefault(scan.bold, scan)) is not scan:
            raise DataError(f"{twin.run.path} and {scan.run.path} both describe {scan.bold.name}. Remove one.")
        Image(scan.bold).require_grid(grid, scans[0].bold)


def _check_times(inputs: Inputs, runs: list[BidsFile]) -> None:
    designs, trials = inputs.job.study.first_level.designs, inputs.trials
    without_onsets = set(trials["run"][trials["onset"].isna()])
    if timeless := [run for run in runs if run.key in without_onsets]:
        raise DataError(f"{timeless[0].path}: the GLM needs onsets. Name their column as `onset` under [events].")
    used = {column for design in designs.values() for r in design.regressors.values() for column in r.columns}
    timed = set(trials["run"][trials["feedback_onset"].notna()]) if "feedback_onset" in trials else set()
    if (not designs or "feedback_onset" in used) and (untimed := [run for run in runs if run.key not in timed]):
        raise DataError(
            f"{untimed[0].path}: the GLM needs to know when feedback appeared. Under [events], write "
            'feedback_onset = "NAME" for a column that says so or, if it came with the response, '
            'feedback_onset = { column = "response_time", after_onset = true }.'
        )
