"""Each fault gives one line that names its cause, and the right exit code."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("_without_figures")


def assert_refused(result, code, *words):
    errors = [line for line in result[1].splitlines() if line.startswith("error: ")]
    assert (result[0], len(errors)) == (code, 1), result
    assert all(word in errors[0] for word in words), errors


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["participants"], 17, "Did you mean participant?"),
        (["all", "--participant-lable", "01"], 64, "Did you mean --participant-label?"),
        (["all", "--nprocs", "0"], 64, "whole number from 1"),
        (["all", "--participant-label", "1"], 18, "no events to analyse for sub-1. It has sub-01"),
        (["all", "--session-label", "2"], 18, "ses-2"),
        (["all", "--task", "PRL"], 18, "Did you mean prl?"),
        (["all", "--space", "T1w"], 66, "It has MNI152NLin2009cAsym"),
        (["all", "--derivatives", "nowhere"], 66, "nowhere: there is no fMRIPrep output"),
        (["all", "--config", "nowhere.toml"], 66, "nowhere.toml"),
        (["all", "--config", "ds00222"], 64, "Did you mean ds000222?"),
        (["all", "--fit-dir", "nowhere"], 66, "has no fit of task prl"),
    ],
)
def test_arguments(study, arguments, code, words):
    assert_refused(study(*arguments, out=study.root / "new"), code, words)
    assert not (study.root / "new").exists()


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("[first_level]\nsmothing = 4", 64, "first_level.smothing is not an option. Did you mean smoothing?"),
        ("[evnts]", 64, "Did you mean events?"),
        ("[fit]\nsmoothing = 4", 64, "smoothing belongs under [first_level]"),
        ('[events]\nchoice = { colum = "x" }', 64, "Did you mean column?"),
        ("[first_level]\nsmoothing = -1", 64, "first_level.smoothing: Input should be greater"),
        ("[fit]\nmodels = [delta]", 64, "not valid TOML"),
        ('[fit]\nmodels = ["dualstim"]', 64, "Did you mean dualStim?"),
        ('[fit]\nmodels = ["dualSide"]', 65, "`side` column"),
        ('[cohort]\nbetween = ["grop"]', 65, "participants.tsv: there is no column grop. Did you mean group?"),
        ('[cohort]\nexclude = ["sub-1"]', 64, "matches no events file"),
        ("[events]\nfeedback_onset = false", 65, "when feedback appeared"),
        ('[first_level]\nconfounds = ["trans-x"]', 65, "Did you mean trans_x?"),
        ('extends = "nothing"', 64, "no shipped study nothing"),
        (
            '[first_level.designs.d]\nregressors.a = { modulator = "chosen_valu" }\ncontrasts = {}',
            64,
            "Did you mean chosen_value?",
        ),
        (
            '[first_level.designs.d]\nregressors.a = { where = { trial_type = "wins" } }\ncontrasts = {}',
            64,
            "only ever win, loss",
        ),
        (
            '[first_level.designs.d]\nregressors.a = { modulater = "outcome" }\ncontrasts = {}',
            64,
            "Did you mean modulator?",
        ),
        (
            "[first_level.designs.d]\nregressors.a = {}\ncontrasts.c = { b = 1 }",
            64,
            "c weights b, which its design lacks",
        ),
        ('[group]\nestimator = "mixed"', 64, "permutation needs"),
        ('[group]\natlases = ["nowhere.nii.gz"]', 66, "nowhere.nii.gz"),
        ('[group]\nsmall_volume = "putamin"', 64, "Did you mean Left Putamen?"),
    ],
)
def test_study_descriptions(study, text, code, words):
    study.config.write_text(text)
    assert_refused(study("all", out=study.root / "new"), code, words)
    assert not (study.root / "new").exists()


@pytest.mark.parametrize("ending", ["preproc_bold.nii.gz", "brain_mask.nii.gz", "confounds_timeseries.tsv"])
def test_a_missing_derivative_stops_the_run_before_the_fit(study, ending):
    next(study.bids.glob(f"derivatives/fmriprep/sub-06/func/*run-2*{ending}")).unlink()
    assert_refused(study("participant", out=study.root / "new"), 66, "sub-06_task-prl_run-2", "exclude")
    assert not (study.root / "new").exists()


def test_a_damaged_image_fails_that_person_and_the_others_finish(study):
    study.configure("[first_level]\nsmoothing = 5\n")
    path = next(study.bids.glob("derivatives/fmriprep/sub-02/func/*run-1*bold.nii.gz"))
    path.write_bytes(path.read_bytes()[:-5000])
    assert_refused(study("participant"), 65, "sub-02 failed", path.name, "damaged")
    assert_refused(study("group"), 66, "for sub-02.")


def test_onsets_in_milliseconds(study):
    for path in study.bids.glob("sub-*/func/*events.tsv"):
        table = pd.read_table(path)
        table.assign(onset=table["onset"] * 1000, feedback_onset=table["onset"] * 1000 + 2).to_csv(
            path, sep="\t", index=False
        )
    assert_refused(study("behavior"), 65, "trials are minutes apart", 'unit = "ms"')


def test_onsets_on_another_clock(study):
    path = next(study.bids.glob("sub-03/func/*events.tsv"))
    table = pd.read_table(path)
    table.assign(onset=table["onset"] + 500, feedback_onset=table["feedback_onset"] + 500).to_csv(
        path, sep="\t", index=False
    )
    assert_refused(study("participant"), 65, "sub-03_task-prl", "the scan lasts 200 s")


def test_inputs_and_other_peoples_results_are_never_written_over(study):
    for target in (study.bids, study.bids / "sub-01", study.bids / "derivatives/fmriprep", study.config):
        assert_refused(study("behavior", out=target), 73, str(target))
    assert study("behavior", out=study.bids / "derivatives/bids_prl")[0] == 0


def test_folders_that_are_not_datasets(study, run):
    assert_refused(run(study.root, study.out, "behavior"), 16, "not a BIDS dataset")
    assert_refused(run(study.root / "nowhere", study.out, "behavior"), 66, "no such folder")
    shutil.rmtree(study.out)
    assert_refused(study("group"), 66, "Run the level `participant` first")


@pytest.mark.parametrize("options", [[], ["--task", "reversalweatherprediction"]])
def test_a_real_dataset_without_choices(reference, tmp_path, options):
    command = [sys.executable, "-m", "bids_prl", reference / "behaviour/ds000052", tmp_path / "out", "all", *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert_refused((result.returncode, result.stderr), 65, "no column choice", "trial_type, cond")
    assert len(result.stderr.splitlines()) == 1
