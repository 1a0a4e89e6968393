"""Simulated BOLD: planted signals, drift, motion and autocorrelated noise, in an MNI brain."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from nilearn.datasets import load_mni152_brain_mask
from scipy.signal import lfilter
from scipy.stats import gamma

from bids_prl.demo.scenario import RADIUS
from bids_prl.glm.voxels import Voxels

REPETITION_TIME = 2.0
START_TIME = 0.96
UNSTEADY = 2

_BASELINE = 200  # one byte a value keeps the files small
_NOISE = 1.0  # percent
_AUTOCORRELATION = 0.35


def brain(voxel_size: int, orientation: str) -> Voxels:
    image = load_mni152_brain_mask(resolution=voxel_size)  # ships with nilearn
    image = image.as_reoriented(ornt_transform(io_orientation(image.affine), axcodes2ornt(orientation)))
    return Voxels(image.get_fdata() > 0, image.affine)


def response(onsets: pd.Series, heights: pd.Series | float, volumes: int) -> np.ndarray:
    """To impulses. It is computed in continuous time, by other code than the GLM's."""
    lags = START_TIME + REPETITION_TIME * np.arange(volumes)[:, None] - onsets.to_numpy()
    return ((gamma.pdf(lags, 6) - gamma.pdf(lags, 16) / 6) * 6 / 5 * np.asarray(heights)).sum(axis=1)


def draw_confounds(volumes: int, rng: np.random.Generator) -> pd.DataFrame:
    steps = rng.normal(0, [0.02] * 3 + [0.0004] * 3, (volumes, 6))
    table = pd.DataFrame(
        steps.cumsum(axis=0), columns=[f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    )
    table["framewise_displacement"] = np.abs(steps) @ np.repeat([1, 50], 3)
    table["std_dvars"] = rng.normal(1, 0.05, volumes)
    table.loc[0, ["framewise_displacement", "std_dvars"]] = np.nan
    return table.assign(**{f"non_steady_state_outlier{i:02}": (table.index == i).astype(int) for i in range(UNSTEADY)})


def draw_bold(
    voxels: Voxels,
    responses: Mapping[tuple[float, float, float], np.ndarray],
    confounds: pd.DataFrame,
    rng: np.random.Generator,
) -> np.ndarray:
    """Shape (x, y, z, volume). `responses` are in percent, by the centre of their sphere."""
    volumes = len(confounds)
    innovations = rng.standard_normal((len(voxels), volumes), np.float32)
    percent = lfilter([_NOISE * np.sqrt(1 - _AUTOCORRELATION**2)], [1, -_AUTOCORRELATION], innovations)
    nuisance = np.vstack([confounds["trans_z"], np.linspace(-0.3, 0.3, volumes)])
    percent += rng.standard_normal((len(voxels), len(nuisance))) @ nuisance
    percent[:, :UNSTEADY] += 15
    coordinates = voxels.coordinates()
    for centre, signal in responses.items():
        profile = 1 - ((coordinates - centre) ** 2).sum(axis=1) / RADIUS**2
        percent[profile > 0] += np.outer(profile[profile > 0], signal)
    image = np.zeros((volumes, voxels.mask.size), np.uint8)
    image[:, voxels.flat] = np.rint(_BASELINE * (1 + percent.T / 100)).clip(0, 255)
    return image.reshape(volumes, *voxels.mask.shape[::-1]).T
