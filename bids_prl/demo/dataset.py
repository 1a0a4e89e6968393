"""A scenario as files: a raw BIDS dataset with fMRIPrep-style derivatives."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from bids_prl import __version__
from bids_prl.demo import bold
from bids_prl.demo.scenario import SPACE, TASK, Scenario
from bids_prl.derivatives.formats import Files, json_bytes, nifti_bytes, tsv_text
from bids_prl.derivatives.output import Output
from bids_prl.errors import CannotCreateError
from bids_prl.fitting.simulation import play
from bids_prl.glm.voxels import Voxels
from bids_prl.learners import LEARNERS
from bids_prl.runtime.threads import parallel_map

_FMRIPREP = "derivatives/fmriprep"
_RAW_STEP = 4  # nothing reads the raw images, so they are coarse
_FIRST_ONSET = 8.0
_LAST_RESPONSE = 14.0  # seconds of scanning after the last feedback, where the scan's length is free
_EVENT_COLUMNS = {
    "choice": "The chosen stimulus, 1 or 2.",
    "outcome": "1 for a win and 0 for a loss.",
    "side": "Where the chosen stimulus was.",
    "best": "The stimulus that wins more often.",
    "feedback_onset": "When feedback appeared, in seconds.",
}


def write_dataset(root: Path, scenario: Scenario, orientation: str = "RAS", threads: int = 1) -> pd.DataFrame:
    """Returns every session's true parameters. Files that are already right are left alone."""
    name, description = (
        f"Simulated by bids_prl_demo: {scenario.config or 'three groups'}",
        root / "dataset_description.json",
    )
    if any(root.glob("[!.]*")) and not (description.exists() and name.encode() in description.read_bytes()):
        raise CannotCreateError(f"{root} holds other data, which the demo would overwrite. Give a new folder.")
    rng = np.random.default_rng(scenario.seed)
    sessions = scenario.sessions(rng)
    runs = list(_trials(scenario, sessions, rng).groupby(["player", "run"]))
    gains = {person: rng.normal(1, 0.15, len(scenario.regions)) for person in sessions["participant_id"].unique()}
    folder, voxels = Output(root), bold.brain(scenario.voxel_size, orientation)
    folder.write(_top_level(name, scenario, sessions))

    def write_run(job: tuple[tuple[tuple[int, int], pd.DataFrame], np.random.Generator]) -> None:
        ((row, run), trials), stream = job
        session, answered = sessions.iloc[row], trials[trials["choice"].notna()]
        volumes = scenario.volumes or int((trials["feedback_onset"].max() + _LAST_RESPONSE) / bold.REPETITION_TIME)
        responses = {
            region.centre: gain
            * region.amplitude(session)
            * bold.response(answered[region.onset], region.heights(answered), volumes)
            for region, gain in zip(scenario.regions, gains[session["participant_id"]], strict=True)
        }
        who, confounds = list(session.filter(["participant_id", "session"])), bold.draw_confounds(volumes, stream)
        stem = f"{'/'.join(who)}/func/{'_'.join(who)}_task-{TASK}_run-{run}"
        folder.write(_run_files(stem, trials, confounds, bold.draw_bold(voxels, responses, confounds, stream), voxels))

    list(parallel_map(write_run, list(zip(runs, rng.spawn(len(runs)), strict=True)), threads, "Simulating"))
    return sessions


def _trials(scenario: Scenario, sessions: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    learner = LEARNERS[scenario.model]
    trials = play(learner, sessions[learner.parameter_names].to_numpy(), scenario.schedule, rng, miss_rate=0.02)
    timing = pd.DataFrame(scenario.timing(len(trials), rng))
    onset = _FIRST_ONSET + timing["to_next"].groupby([trials["player"], trials["run"]]).cumsum() - timing["to_next"]
    trials = trials.assign(
        onset=onset.round(3),
        duration=1.5,
        response_time=timing["response_time"].where(trials["choice"].notna()).round(3),
        feedback_onset=(onset + timing["to_feedback"]).round(3),
    )
    return trials[trials["feedback_onset"] < (scenario.volumes or np.inf) * bold.REPETITION_TIME]


def _top_level(name: str, scenario: Scenario, sessions: pd.DataFrame) -> Files:
    common = {"Name": name, "BIDSVersion": "1.10.0", "GeneratedBy": [{"Name": "bids_prl_demo", "Version": __version__}]}
    descriptions = {
        "dataset_description": common | {"DatasetType": "raw", "License": "CC0"},
        "participants": {"group": {"Description": "The simulated group."}},
        f"task-{TASK}_bold": {"TaskName": TASK, "RepetitionTime": bold.REPETITION_TIME},
        f"task-{TASK}_events": {column: {"Description": text} for column, text in _EVENT_COLUMNS.items()},
        f"{_FMRIPREP}/dataset_description": common | {"DatasetType": "derivative"},
    }
    tables = {"participants": sessions.filter(["participant_id", "group", "age"]).drop_duplicates()}
    for person, own in sessions.groupby("participant_id") if scenario.within else ():
        table = own[["session", *scenario.within]].rename(columns={"session": "session_id"})
        tables[f"{person}/{person}_sessions"] = table.sort_values("session_id")
        descriptions["sessions"] = {factor: {"Description": "The simulated drug."} for factor in scenario.within}
    return (
        {f"{stem}.json": json_bytes(content) for stem, content in descriptions.items()}  # type: ignore[arg-type]
        | {f"{stem}.tsv": tsv_text(table).encode() for stem, table in tables.items()}
        | {f"{_FMRIPREP}/.bidsignore": b"*_timeseries.tsv\n"}  # as fMRIPrep's own
        | {"README": b"Simulated people and simulated brains, written by bids_prl_demo. No real person took part.\n"}
    )


def _run_files(stem: str, trials: pd.DataFrame, confounds: pd.DataFrame, data: np.ndarray, voxels: Voxels) -> Files:
    image = nib.Nifti1Image(data, voxels.affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_zooms([*voxels.sizes, bold.REPETITION_TIME])
    sidecar = {
        "RepetitionTime": bold.REPETITION_TIME,
        "SkullStripped": True,
        "SliceTimingCorrected": True,
        "StartTime": bold.START_TIME,
    }
    in_space = f"{_FMRIPREP}/{stem}_space-{SPACE}"
    return {
        f"{stem}_events.tsv": tsv_text(trials[["onset", "duration", "response_time", *_EVENT_COLUMNS]]).encode(),
        f"{stem}_bold.nii.gz": nifti_bytes(image.slicer[::_RAW_STEP, ::_RAW_STEP, ::_RAW_STEP]),
        f"{in_space}_desc-preproc_bold.nii.gz": nifti_bytes(image),
        f"{in_space}_desc-preproc_bold.json": json_bytes(sidecar),
        f"{in_space}_desc-brain_mask.nii.gz": nifti_bytes(nib.Nifti1Image(voxels.mask.astype(np.uint8), voxels.affine)),
        f"{_FMRIPREP}/{stem}_desc-confounds_timeseries.tsv": tsv_text(confounds).encode(),
    }
