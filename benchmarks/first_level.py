"""One run, from its file to z maps, beside nilearn's FirstLevelModel. Each side gets a fresh process and one core."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.datasets import load_mni152_brain_mask
from nilearn.glm.first_level import FirstLevelModel
from threadpoolctl import threadpool_limits

from benchmarks.null_first_level import draw_trials
from bids_prl.dataset.images import Image, read_mask
from bids_prl.glm.default_designs import default_designs
from bids_prl.glm.design import Timing, design_matrix
from bids_prl.glm.regressors import events_of
from bids_prl.glm.run import fit_run
from bids_prl.glm.series import gather_series

TR = 2.0
CONTRASTS = ["choice", "feedback", "response_time", "chosen_value", "prediction_error"]


def write_run(folder, volumes, resolution, stripped):
    """Float32 and gzip, as fMRIPrep writes. Unless stripped, noise fills the field of view and barely compresses."""
    rng = np.random.default_rng(0)
    mask = load_mni152_brain_mask(resolution=resolution)
    inside = mask.get_fdata() > 0
    data = np.empty((*inside.shape, volumes), np.float32, order="F")
    noise = np.zeros(inside.shape, np.float32)
    for volume in range(volumes):
        noise = 0.3 * noise + rng.standard_normal(inside.shape, np.float32)
        data[..., volume] = np.where(inside, 1000 + 10 * noise, 0 if stripped else 30 + 5 * noise)
    nib.Nifti1Image(data, mask.affine).to_filename(folder / "bold.nii.gz")
    mask.to_filename(folder / "mask.nii.gz")
    timing, trials = Timing(TR, volumes), draw_trials(volumes * TR, rng)
    regressors = default_designs(feedback_apart=True)["predictionError"].regressors
    events = {name: events_of(regressor, trials, *timing.window) for name, regressor in regressors.items()}
    motion = pd.DataFrame(rng.normal(0, 0.02, (volumes, 6)).cumsum(axis=0)).add_prefix("motion")
    design_matrix(events, timing, motion).to_csv(folder / "design.csv")


def ours(folder, design, noise):
    image, voxels = Image(folder / "bold.nii.gz"), read_mask(folder / "mask.nii.gz")
    series = gather_series(image.volumes(), image.count, voxels, 6.0)
    estimates = fit_run(series, design, {name: {name: 1} for name in CONTRASTS}, noise)
    return [estimate.voxels.unmask(estimate.z) for estimate in estimates.values()]


def nilearn(folder, design, noise):
    model = FirstLevelModel(mask_img=folder / "mask.nii.gz", smoothing_fwhm=6.0, noise_model=noise, reports=False)
    model.fit(folder / "bold.nii.gz", design_matrices=design)
    return [model.compute_contrast(name).get_fdata() for name in CONTRASTS]


def measure(side, folder, noise):
    design = pd.read_csv(folder / "design.csv", index_col=0)
    with threadpool_limits(1):
        side(folder / "tiny", design, noise)  # imports and compiled code load once a process, not once a run
        start = time.process_time()
        maps = side(folder, design, noise)
        seconds = time.process_time() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, maps[-1]


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volumes", type=int, default=330)
    parser.add_argument("--resolution", type=int, default=2)
    arguments = parser.parse_args()
    print("| Image | Method | CPU seconds | Peak GB | Speed-up | r with nilearn's z |\n|---|---|---|---|---|---|")
    for stripped in (True, False):
        with TemporaryDirectory() as name:
            folder, kind = Path(name), "skull-stripped" if stripped else "whole head"
            in_fresh_process(write_run, folder, arguments.volumes, arguments.resolution, stripped)
            (folder / "tiny").mkdir()
            in_fresh_process(write_run, folder / "tiny", arguments.volumes, 20, stripped)
            results = {
                f"{side.__name__.replace('ours', 'bids_prl')}, {noise}": in_fresh_process(measure, side, folder, noise)
                for side, noise in ((nilearn, "ar1"), (ours, "ar1"), (ours, "arma"))
            }
        peer_seconds, _, peer_map = results["nilearn, ar1"]
        for method, (seconds, memory, z) in results.items():
            r = np.corrcoef(z[peer_map != 0], peer_map[peer_map != 0])[0, 1]
            print(
                f"| {kind} | {method} | {seconds:.1f} | {memory:.2f} | {peer_seconds / seconds:.1f}× | {r:.6f} |",
                flush=True,
            )
