import shutil

import nibabel as nib
import numpy as np
import pytest

from bids_prl.dataset.confounds import read_confounds
from bids_prl.dataset.fmriprep import Fmriprep
from bids_prl.dataset.images import Image
from bids_prl.dataset.layout import BidsFile
from bids_prl.errors import DataError, MissingInputError


def test_current_fmriprep_output_is_matched(reference, tmp_path):
    root = shutil.copytree(
        reference / "fmriprep/v25.2.4_ds006185", tmp_path / "fmriprep", copy_function=shutil.copyfile
    )
    for name in (root / "listing.txt").read_text().split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (raw := tmp_path / "raw").mkdir()
    run = BidsFile(raw, raw / "sub-24630/ses-1/func/sub-24630_ses-1_task-bao_dir-AP_run-1_events.tsv")
    fmriprep = Fmriprep(root, raw, "bao", ["sub-24630"])
    scan = fmriprep.scan(run, fmriprep.choose_space(None))
    assert scan.bold.name.endswith("run-01_part-mag_space-MNI152NLin6Asym_res-2_desc-preproc_bold.nii.gz")
    assert scan.mask.name.endswith("run-01_part-mag_space-MNI152NLin6Asym_res-2_desc-brain_mask.nii.gz")
    assert (scan.repetition_time, scan.start_time) == (1.761, 0.799)
    confounds = read_confounds(scan.confounds, ["trans_x", "rot_z_derivative1"])
    assert (confounds.regressors.shape, confounds.unsteady) == ((243, 2), 1)
    assert confounds.regressors.notna().all(axis=None)
    assert confounds.motion["framewise_displacement"].mean() == pytest.approx(0.2309, abs=1e-4)
    with pytest.raises(MissingInputError, match="It has MNI152NLin6Asym, T1w"):
        fmriprep.scan(run, "MNI152NLin2009cAsym")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i2"])
def test_streamed_volumes_match_nibabel(tmp_path, name, dtype):
    header = nib.Nifti1Header(endianness=dtype[0])
    header.set_data_dtype(dtype)
    nib.Nifti1Image(np.random.default_rng(0).normal(500, 50, (5, 4, 3, 6)), np.eye(4), header).to_filename(
        tmp_path / name
    )
    streamed = np.stack(list(Image(tmp_path / name).volumes(first=2)), axis=3)
    np.testing.assert_allclose(streamed, nib.load(tmp_path / name).get_fdata()[..., 2:], rtol=1e-6)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-4000], lambda b: b[:20], lambda b: b"", lambda b: b[:9000] + b"x" * 9 + b[9009:]]
)
def test_damaged_images_are_named(tmp_path, damage):
    path = tmp_path / "a.nii.gz"
    nib.Nifti1Image(np.random.default_rng(0).random((9, 9, 9, 9)), np.eye(4)).to_filename(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=r"a\.nii\.gz: the image is damaged"):
        list(Image(path).volumes())
