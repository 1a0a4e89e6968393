"""The first level against AFNI, FSL and nilearn, on real BOLD."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel

from bids_prl.dataset.images import Image, read_mask
from bids_prl.glm.estimates import Estimate, fixed_effects
from bids_prl.glm.first_level.arma import ArmaModel
from bids_prl.glm.first_level.design import Timing, design_matrix
from bids_prl.glm.first_level.run import fit_run
from bids_prl.glm.first_level.series import gather_series

FACE_MINUS_HOUSE = {"faces": {"face": 1, "house": -1}}


@pytest.fixture(params=range(1, 9))
def haxby(reference, request):
    return str(reference / f"imaging/haxby_slice/run-{request.param:02}")


def fit(haxby, noise, fwhm=0):
    image = Image(path := Path(f"{haxby}_bold.nii.gz"))
    series = gather_series(image.volumes(), image.count, read_mask(path), fwhm)
    return fit_run(series, pd.read_table(f"{haxby}_design.tsv"), FACE_MINUS_HOUSE, noise)["faces"]


def afni(haxby, voxels, volume):
    return voxels.take(nib.load(f"{haxby}_afni.nii.gz").get_fdata()[..., volume].reshape(voxels.mask.shape))


def test_least_squares_matches_afni(haxby):
    estimate = fit(haxby, "ols")
    means = nib.load(f"{haxby}_bold.nii.gz").get_fdata().mean(axis=3)
    left_out = means[(means > 0) & ~estimate.voxels.mask]
    assert (len(estimate.voxels) + len(left_out), estimate.dof) == (530, 103)
    assert (left_out < 0.11 * np.quantile(means[means > 0], 0.75)).all()  # too dark to be signal
    np.testing.assert_allclose(estimate.t, afni(haxby, estimate.voxels, 1), atol=1e-4, rtol=0)


def test_prewhitened_t_follows_3dremlfit(haxby):
    estimate = fit(haxby, "arma")
    slope = np.polyfit(afni(haxby, estimate.voxels, 3), estimate.t, 1)[0]
    assert 0.88 <= slope <= 1.1


def test_whitening_with_afnis_own_parameters_gives_its_t(haxby):
    voxels = fit(haxby, "ols").voxels
    data = nib.load(f"{haxby}_bold.nii.gz").get_fdata()[tuple(voxels.indices.T)]
    design = pd.read_table(f"{haxby}_design.tsv")
    contrast = (design.columns == "face") - 1.0 * (design.columns == "house")
    for series, t, a, b in list(zip(data, *(afni(haxby, voxels, i) for i in (3, 4, 5)), strict=True))[::20]:
        model = ArmaModel(design.to_numpy(), a, (a + b) * (1 + a * b) / (1 + 2 * a * b + b**2))
        assert model.fit(series[:, None]).Tcontrast(contrast).t == pytest.approx(t, abs=1e-2)


@pytest.mark.filterwarnings("ignore:.*mask.*")
@pytest.mark.parametrize("noise", ["ar1", "ols"])
def test_z_matches_nilearn(haxby, noise):
    estimate = fit(haxby, noise, fwhm=6)
    mask = nib.Nifti1Image(estimate.voxels.mask.astype(np.uint8), estimate.voxels.affine)
    bold = nib.load(f"{haxby}_bold.nii.gz")
    model = FirstLevelModel(mask_img=mask, smoothing_fwhm=6, noise_model=noise)
    model.fit(nib.Nifti1Image(bold.get_fdata(), bold.affine), design_matrices=pd.read_table(f"{haxby}_design.tsv"))
    maps = model.compute_contrast("face - house", output_type="all")
    assert np.corrcoef(estimate.z, estimate.voxels.take(maps["z_score"].get_fdata()))[0, 1] > 0.9999
    np.testing.assert_allclose(estimate.effect, estimate.voxels.take(maps["effect_size"].get_fdata()), atol=0.02)


def test_the_design_matches_afnis(haxby):
    faces = pd.read_table(f"{haxby}_events.tsv").query("trial_type == 'face'").assign(modulation=1.0)
    ours = design_matrix({"face": faces}, Timing(2.5, 121, start_time=0.0))["face"]
    assert np.corrcoef(ours, pd.read_table(f"{haxby}_design.tsv")["face"])[0, 1] > 0.999


def test_fixed_effects_match_fsl(reference):
    folder = reference / "imaging/fsl_fixed_effects"
    voxels = read_mask(folder / "mask.nii.gz")

    def read(name):
        return np.array([voxels.take(volume) for volume in Image(folder / f"{name}.nii.gz").volumes()], float)

    inputs = zip(*(read(f"{prefix}filtered_func_data") for prefix in ("", "var_", "tdof_")), strict=True)
    combined = fixed_effects([Estimate(voxels, effect, variance, dof[0]) for effect, variance, dof in inputs])
    assert set(combined.dof) == {122}
    np.testing.assert_allclose(combined.effect, read("stats/cope1")[0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(combined.variance, read("stats/varcope1")[0], rtol=1e-4)
    np.testing.assert_allclose(combined.z, read("stats/zstat1")[0], atol=1e-4, rtol=0)
