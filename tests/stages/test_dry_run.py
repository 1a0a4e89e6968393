"""A dry run refuses what the real run would, in the same words."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from tests.stages.test_faults import assert_refused
from tests.stages.tiny import AFFINE


def derived(study, ending):
    return next(study.bids.glob(f"derivatives/fmriprep/sub-07/func/*run-2*{ending}"))


def short_confounds(study):
    path = derived(study, "timeseries.tsv")
    pd.read_table(path)[:-1].to_csv(path, sep="\t", index=False)


def empty_mask(study):
    nib.Nifti1Image(np.zeros((10, 10, 8), np.uint8), AFFINE).to_filename(derived(study, "mask.nii.gz"))


def newcomer(study):
    for folder in (study.bids, study.bids / "derivatives/fmriprep"):
        for path in list(shutil.copytree(folder / "sub-08", folder / "sub-09").glob("func/*")):
            path.rename(path.with_name(path.name.replace("sub-08", "sub-09")))
    with (study.bids / "participants.tsv").open("a") as file:
        file.write("sub-09\ta\n")


CASES = {
    "confound lengths": (short_confounds, "all", 65, "99 rows"),
    "an empty mask": (empty_mask, "all", 65, "the mask is empty"),
    "a parameter": (lambda study: study.configure('parameters = ["kappa_stim"]'), "all", 64, "lists kappa_stim"),
    "a conjunction": (lambda study: study.configure("conjunctions.both = { a = 1, b = 1 }"), "all", 64, "no contrast"),
    "a small volume": (lambda study: study.configure('small_volume = "Frontal Pole"'), "all", 65, "holds no voxel"),
    "a person not in the fit": (newcomer, "participant", 65, "present trials of sub-09"),
    "missing maps": (lambda study: shutil.rmtree(study.out / "sub-02"), "group", 66, "for sub-02"),
}


@pytest.mark.parametrize(("spoil", "level", "code", "words"), CASES.values(), ids=CASES)
def test_both_refuse_before_any_work(study, spoil, level, code, words):
    spoil(study)
    out = study.out if level == "group" else study.root / "new"
    options = ["--fit-dir", study.out] if spoil is newcomer else []
    results = [study(level, *options, *dry, out=out) for dry in (["--dry-run"], [])]
    assert_refused(results[0], code, words)
    assert results[0] == results[1]
    assert not (study.root / "new").exists()
