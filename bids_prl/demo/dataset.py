"""The demo as files: a raw BIDS dataset with fMRIPrep-style derivatives."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from bids_prl import __version__
from bids_prl.demo import bold, truth
from bids_prl.demo.events import draw_people, draw_trials
from bids_prl.derivatives.formats import Files, json_bytes, nifti_bytes, tsv_text
from bids_prl.derivatives.output import Output
from bids_prl.errors import CannotCreateError
from bids_prl.progress import parallel_map
from bids_prl.voxels import Voxels

_NAME = "Simulated reversal learning, by bids_prl_demo"
_FMRIPREP = "derivatives/fmriprep"
_RAW_STEP = 4  # nothing reads the raw images, so they are coarse
_EVENT_COLUMNS = {
    "choice": "The chosen stimulus, 1 or 2.",
    "outcome": "1 for a win and 0 for a loss.",
    "side": "Where the chosen stimulus was.",
    "best": "The stimulus that wins more often.",
    "feedback_onset": "When feedback appeared, in seconds.",
}


def write_dataset(root: Path, seed: int, threads: int = 1) -> pd.DataFrame:
    """Returns everyone's true parameters. Files that are already right are left alone."""
    description = root / "dataset_description.json"
    if any(root.glob("[!.]*")) and not (description.exists() and _NAME.encode() in description.read_bytes()):
        raise CannotCreateError(f"{root} holds other data, which the demo would overwrite. Give a new folder.")
    rng = np.random.default_rng(seed)
    people = draw_people(rng).set_index("participant_id", drop=False)
    runs = list(draw_trials(people, rng).groupby(["participant_id", "run"]))
    gains = pd.DataFrame(rng.normal(1, 0.15, (len(people), len(truth.REGIONS))), people.index)
    folder, voxels = Output(root), bold.brain()
    folder.write(_top_level(people))

    def write_run(job: tuple[tuple[tuple[str, int], pd.DataFrame], np.random.Generator]) -> None:
        ((person, run), trials), stream = job
        volumes = int((trials["feedback_onset"].max() + 14) / bold.REPETITION_TIME)
        signals, confounds = bold.signals(trials, volumes), bold.draw_confounds(volumes, stream)
        responses = {
            region: gain * region.amplitudes[people["group"][person]] * signals[region.signal]
            for region, gain in zip(truth.REGIONS, gains.loc[person], strict=True)
        }
        stem = f"{person}/func/{person}_task-{truth.TASK}_run-{run}"
        folder.write(_run_files(stem, trials, confounds, bold.draw_bold(voxels, responses, confounds, stream), voxels))

    list(parallel_map(write_run, list(zip(runs, rng.spawn(len(runs)), strict=True)), threads, "Simulating"))
    return people


def _top_level(people: pd.DataFrame) -> Files:
    common = {"Name": _NAME, "BIDSVersion": "1.10.0"}
    made_by = [{"Name": "bids_prl_demo", "Version": __version__}]
    return {
        "dataset_description.json": json_bytes(
            common | {"DatasetType": "raw", "License": "CC0", "GeneratedBy": made_by}
        ),
        "README": b"Simulated people and simulated brains, written by bids_prl_demo. No real person took part.\n",
        "participants.tsv": tsv_text(people[["participant_id", "group"]]).encode(),
        "participants.json": json_bytes({"group": {"Description": "The simulated group."}}),
        f"task-{truth.TASK}_bold.json": json_bytes({"TaskName": truth.TASK, "RepetitionTime": bold.REPETITION_TIME}),
        f"task-{truth.TASK}_events.json": json_bytes(
            {name: {"Description": text} for name, text in _EVENT_COLUMNS.items()}
        ),
        f"{_FMRIPREP}/dataset_description.json": json_bytes(
            common | {"DatasetType": "derivative", "GeneratedBy": made_by}
        ),
    }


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
    in_space = f"{_FMRIPREP}/{stem}_space-{truth.SPACE}"
    return {
        f"{stem}_events.tsv": tsv_text(trials[["onset", "duration", "response_time", *_EVENT_COLUMNS]]).encode(),
        f"{stem}_bold.nii.gz": nifti_bytes(image.slicer[::_RAW_STEP, ::_RAW_STEP, ::_RAW_STEP]),
        f"{in_space}_desc-preproc_bold.nii.gz": nifti_bytes(image),
        f"{in_space}_desc-preproc_bold.json": json_bytes(sidecar),
        f"{in_space}_desc-brain_mask.nii.gz": nifti_bytes(nib.Nifti1Image(voxels.mask.astype(np.uint8), voxels.affine)),
        f"{_FMRIPREP}/{stem}_desc-confounds_timeseries.tsv": tsv_text(confounds).encode(),
    }
