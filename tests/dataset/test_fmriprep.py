import gzip
import json
import re
from contextlib import nullcontext
from itertools import product

import nibabel as nib
import numpy as np
import pytest

from bids_prl.config.study import FirstLevelOptions
from bids_prl.dataset.confounds import read_confounds
from bids_prl.dataset.fmriprep import Fmriprep, locate_fmriprep
from bids_prl.dataset.images import Image
from bids_prl.dataset.layout import BidsFile
from bids_prl.dataset.scan_clock import check_headers
from bids_prl.errors import DataError, MissingInputError, UsageError
from bids_prl.glm.first_level.design import Timing, design_matrix


@pytest.fixture
def lay_out(reference, tmp_path):
    """A real fMRIPrep folder, with an empty file for each image."""

    def call(name, stem, tr=1.2):
        root = tmp_path / "fmriprep"
        for relative in (reference / "fmriprep" / name / "listing.txt").read_text().split():
            source = reference / "fmriprep" / name / relative
            (root / relative).parent.mkdir(parents=True, exist_ok=True)
            (root / relative).write_bytes(source.read_bytes() if source.is_file() else b"")
        (raw := tmp_path / "raw").mkdir(exist_ok=True)
        run = BidsFile(raw, raw / f"{stem}_events.tsv")
        (raw / f"task-{run.entities['task']}_bold.json").write_text(json.dumps({"RepetitionTime": tr}))
        return Fmriprep(root, raw, run.entities["task"], [run.participant_id]), run

    return call


@pytest.mark.parametrize(
    ("name", "stem", "image", "timing", "confounds"),
    [
        (
            "v1.1.4_ds001734",
            "sub-001_task-MGT_run-1",
            "run-01_bold_space-MNI152NLin2009cAsym_preproc",
            (1.5, None),
            (453, 0.0854, 1, 6),
        ),
        (
            "v1.3.2_ds003465",
            "sub-f1027ao_ses-wave1bas_task-Axcpt_run-01",
            "mb4AP_run-1_space-MNI152NLin2009cAsym_desc-preproc_bold",
            (1.2, None),
            (610, 0.134, 1, 10),
        ),
        (
            "v21.0.2_ds003745",
            "sub-104_task-sharedreward_run-01",
            "run-1_space-MNI152NLin2009cAsym_desc-preproc_bold",
            (2.02, 0.972),
            (202, 0.0785, 0, 5 + 21),
        ),
        (
            "v21.0.2_ds000052",
            "sub-01_task-reversalweatherprediction_run-1",
            "run-1_space-MNI152NLin2009cAsym_res-2_desc-preproc_bold",
            (2.0, None),
            None,
        ),
        (
            "v25.2.4_ds006185",
            "sub-24630_ses-1_task-bao_dir-AP_run-1",
            "run-01_part-mag_space-MNI152NLin6Asym_res-2_desc-preproc_bold",
            (1.761, 0.799),
            (243, 0.2309, 1, 5 + 35),
        ),
    ],
)
def test_real_fmriprep_output_is_matched(lay_out, name, stem, image, timing, confounds):
    fmriprep, run = lay_out(name, stem, timing[0])
    scan = fmriprep.scan(run, fmriprep.choose_space(None))
    assert scan.bold.name.endswith(f"{image}.nii.gz")
    assert scan.mask.name == scan.bold.name.replace("desc-preproc_bold", "desc-brain_mask").replace(
        "preproc", "brainmask"
    )
    assert (scan.repetition_time, scan.start_time) == timing
    if confounds:
        rows, mean_fd, unsteady, extra = confounds
        table = read_confounds(
            scan.confounds, [*FirstLevelOptions().confounds, "std_dvars", "a_comp_cor_00", "cosine*", "motion_outlier*"]
        )
        assert (table.regressors.shape, table.unsteady) == ((rows, 8 + extra), unsteady)
        assert table.regressors.notna().all(axis=None)
        assert table.motion["framewise_displacement"].mean() == pytest.approx(mean_fd, abs=1e-4)


def test_a_task_is_not_mistaken_for_one_that_contains_its_name(lay_out):
    fmriprep, _ = lay_out("v21.0.2_ds000052", "sub-01_task-weatherprediction_run-1")
    assert {image.entities["task"] for image in fmriprep.images} == {"weatherprediction"}


def test_an_ambiguous_or_absent_match_lists_the_choices(lay_out):
    fmriprep, run = lay_out("v1.3.2_ds003465", "sub-f1027ao_ses-wave1bas_task-Axcpt")
    with pytest.raises(UsageError, match=r"mb4AP_run-1.*mb4PA_run-2"):
        fmriprep.scan(run, "MNI152NLin2009cAsym")
    with pytest.raises(MissingInputError, match="It has MNI152NLin2009cAsym"):
        fmriprep.scan(run, "MNI152NLin6Asym")


def scan_with_sidecar(root, **sidecar):
    stem = root / "fmriprep/sub-1/func/sub-1_task-a"
    stem.parent.mkdir(parents=True)
    for ending in (
        "space-T_desc-preproc_bold.nii.gz",
        "space-T_desc-brain_mask.nii.gz",
        "desc-confounds_timeseries.tsv",
    ):
        stem.with_name(f"{stem.name}_{ending}").touch()
    (raw := root / "raw").mkdir()
    (raw / "task-a_bold.json").write_text(json.dumps({"RepetitionTime": 6} | sidecar))
    return Fmriprep(root / "fmriprep", raw, "a", []).scan(BidsFile(raw, raw / "sub-1_task-a_events.tsv"), "T")


@pytest.mark.parametrize(
    ("sidecar", "first"),
    [({}, 3), ({"DelayTime": 0}, 3), ({"DelayTime": 4}, 1), ({"DelayTime": 4, "StartTime": 0}, 0)],
)
def test_a_volume_is_timed_by_when_it_was_acquired(tmp_path, sidecar, first):
    scan = scan_with_sidecar(tmp_path, **sidecar)
    assert list(Timing(scan.repetition_time, 2, scan.start_time).frame_times) == [first, first + 6]


@pytest.mark.parametrize("key", ["StartTime", "DelayTime"])
@pytest.mark.parametrize("value", [4000, -1, "4"])
def test_a_time_outside_the_tr_is_refused(tmp_path, key, value):
    with pytest.raises(DataError, match=f"bold.nii.gz.*{key} must be seconds within one TR"):
        scan_with_sidecar(tmp_path, **{key: value})


def test_a_header_that_promises_too_much_is_refused_unread(tmp_path):
    header = nib.Nifti1Header()
    for shape, words in (((30_000, 30_000, 30_000, 2), "limits are"), ((300, 300, 300, 9000), "too short")):
        header.set_data_shape(shape)
        (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(999)))
        with pytest.raises(DataError, match=words):
            Image(tmp_path / "a.nii.gz")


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


def folder_with(root, *variants):
    folder = root / "derivatives/fmriprep/fmriprep/sub-1/func"
    folder.mkdir(parents=True)
    (folder / "sub-1_task-a_desc-confounds_timeseries.tsv").touch()
    for variant, ending in product(variants, ("desc-preproc_bold.nii.gz", "desc-brain_mask.nii.gz")):
        (folder / f"sub-1_task-a_{variant}_{ending}").touch()
    (root / "task-a_bold.json").write_text('{"RepetitionTime": 2}')
    run = BidsFile(root, root / "sub-1/func/sub-1_task-a_events.tsv")
    return Fmriprep(locate_fmriprep(root, None), root, "a", []), run


@pytest.mark.parametrize(
    "variants",
    [("space-T", "space-T_res-2"), ("rec-norm_space-T", "space-T"), ("acq-a_space-T_res-2", "acq-b_space-T_res-2")],
)
def test_the_advice_for_an_ambiguous_image_works(tmp_path, variants):
    fmriprep, run = folder_with(tmp_path, *variants)
    with pytest.raises(UsageError) as error:
        fmriprep.scan(run, "T")
    chosen = {fmriprep.scan(run, space).bold.name for space in re.findall(r"--space (\S+)", str(error.value))}
    assert chosen == {f"sub-1_task-a_{variant}_desc-preproc_bold.nii.gz" for variant in variants}


def test_a_choice_of_reconstruction_leaves_other_runs_readable(tmp_path):
    fmriprep, run = folder_with(tmp_path, "space-T")
    assert fmriprep.scan(run, "T:rec-norm") == fmriprep.scan(run, "T")


def test_minimal_output_gets_its_cause_and_cure(tmp_path):
    fmriprep, run = folder_with(tmp_path)
    (fmriprep.root / "sub-1/func/sub-1_task-a_desc-coreg_boldref.nii.gz").touch()
    with pytest.raises(MissingInputError, match=r"--level minimal.*--level full"):
        fmriprep.scan(run, fmriprep.choose_space(None))


def test_compcor_brings_its_cosines_and_no_drift_stands_twice(reference):
    (path,) = (reference / "fmriprep/v21.0.2_ds003745").rglob("*_timeseries.tsv")
    confounds = read_confounds(path, ["a_comp_cor_00"]).regressors
    assert list(confounds) == ["a_comp_cor_00", *(f"cosine{i:02}" for i in range(5))]
    design = design_matrix({}, Timing(2.02, len(confounds)), confounds)
    assert list(design.columns[6:]) == ["drift_6", "constant"]


def test_evenly_spaced_volumes_are_timed_by_volume_timing(tmp_path):
    scan = scan_with_sidecar(tmp_path, RepetitionTime=None, VolumeTiming=[0, 4, 8], AcquisitionDuration=1)
    assert (scan.repetition_time, scan.start_time) == (4, 0.5)


@pytest.mark.parametrize(
    ("sidecar", "header", "refused"),
    [(2, 1, False), (2, 0, False), (2, 2000, False), (2, 2, False), (2, 3, False), (3, 2, True), (1.5, 2000, True)],
)
def test_the_events_decide_between_a_sidecar_and_a_header(tmp_path, sidecar, header, refused):
    image = nib.Nifti1Image(np.ones((2, 2, 2, 200), np.uint8), np.eye(4))
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = header
    image.to_filename(tmp_path / "bold.nii")
    with pytest.raises(DataError, match="the header of") if refused else nullcontext():
        check_headers(Image(tmp_path / "bold.nii"), None, sidecar, last_event=385)
