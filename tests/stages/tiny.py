"""A study small enough to analyse in seconds, written by other code than the demo's."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.glm.first_level import compute_regressor

SPACE = "MNI152NLin2009cAsym"
AFFINE = np.array([[-4.0, 0, 0, 20], [0, 4, 0, -20], [0, 0, 4, -16], [0, 0, 0, 1]])
BLOB = np.s_[1:4, 5:8, 3:6]  # follows the outcome; its centre is at (12, 4, 0)
CONFIG = '[fit]\nmodels = ["delta"]\ndraws = 500\n[group]\npermutations = 500\n'


def events(rng, trials=30):
    q, rows = np.full(2, 0.5), []
    for trial in range(trials):
        choice = int(rng.random() < 1 / (1 + np.exp(-4 * (q[1] - q[0]))))
        win = int(rng.random() < (0.8 if choice == trial // 10 % 2 else 0.2))
        q[choice] += 0.5 * (win - q[choice])
        onset = 6 + 6 * trial + rng.uniform(0, 1)
        rows.append((onset, 1, "AB"[choice], win, rng.uniform(0.4, 1), onset + rng.uniform(1.5, 4)))
    table = pd.DataFrame(rows, columns=["onset", "duration", "choice", "outcome", "response_time", "feedback_onset"])
    table.loc[7, ["choice", "response_time"]] = None
    return table.round(3)


def write_study(root, people=8, sessions=(None,), runs=2, volumes=100):
    rng = np.random.default_rng(0)
    ids = [f"sub-{i + 1:02}" for i in range(people)]
    root.mkdir(parents=True)
    (root / "dataset_description.json").write_text(json.dumps({"Name": "Tiny", "BIDSVersion": "1.10.0"}))
    pd.DataFrame({"participant_id": ids, "group": np.resize(["a", "b"], people)}).to_csv(
        root / "participants.tsv", sep="\t", index=False
    )
    for person, session, run in ((p, s, r + 1) for p in ids for s in sessions for r in range(runs)):
        who = [person, *([session] if session else [])]
        stem = f"{'/'.join(who)}/func/{'_'.join(who)}_task-prl_run-{run}"
        raw, derived = root / stem, root / "derivatives/fmriprep" / stem
        raw.parent.mkdir(parents=True, exist_ok=True)
        derived.parent.mkdir(parents=True, exist_ok=True)
        table = events(rng)
        table.to_csv(f"{raw}_events.tsv", sep="\t", index=False, na_rep="n/a")
        wins = table.dropna().query("outcome == 1")["feedback_onset"]
        data = rng.normal(1000, 10, (10, 10, 8, volumes))
        data[BLOB] += (
            60
            * compute_regressor(
                (wins - 0.5, np.ones(len(wins)), np.ones(len(wins))), "spm", 1 + 2.0 * np.arange(volumes)
            )[0][:, 0]
        )
        nib.Nifti1Image(data.astype(np.float32), AFFINE).to_filename(
            f"{derived}_space-{SPACE}_desc-preproc_bold.nii.gz"
        )
        nib.Nifti1Image(np.ones((10, 10, 8), np.uint8), AFFINE).to_filename(
            f"{derived}_space-{SPACE}_desc-brain_mask.nii.gz"
        )
        derived.with_name(f"{derived.name}_space-{SPACE}_desc-preproc_bold.json").write_text('{"RepetitionTime": 2}')
        confounds = pd.DataFrame(
            rng.normal(0, 0.1, (volumes, 6)), columns=[f"{k}_{a}" for k in ("trans", "rot") for a in "xyz"]
        )
        confounds.assign(framewise_displacement=0.1).to_csv(
            f"{derived}_desc-confounds_timeseries.tsv", sep="\t", index=False
        )
    (root.parent / "study.toml").write_text(CONFIG)
    return root


def replace_image(root, person, task="prl"):
    path = min(root.glob(f"derivatives/fmriprep/{person}/func/*task-{task}*bold.nii.gz"))
    nib.Nifti1Image(nib.load(path).get_fdata(dtype=np.float32) + 1, AFFINE).to_filename(path)
