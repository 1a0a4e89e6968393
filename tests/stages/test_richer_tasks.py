"""Richer tasks and defined models, from the files to the report."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bids_prl
from bids_prl.config.study_file import load_study
from bids_prl.derivatives.output import Output
from bids_prl.learners import LEARNERS
from bids_prl.stages.inputs import read_inputs
from bids_prl.stages.job import Job
from tests.stages.conftest import Study
from tests.stages.test_faults import assert_refused


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("fontanesi2019", {"scored": 2873}),
        ("najar2020", {"scored": 2880, "win": 1747, "forced": 1920}),
        ("ds003745", {"scored": 1825, "win": 772, "missed": 47, "no_feedback": 266}),
        ("ds004315", {"scored": 4301, "win": 1697, "missed": 5 + 11, "no_feedback": 1440 - 11}),
        ("turi2017", {"scored": 12810, "win": 7722, "missed": 150}),
    ],
)
def test_the_wider_tasks_lose_no_trial(reference, tmp_path, name, counts):
    data = read_inputs(Job(reference / "behaviour" / name, Output(tmp_path), load_study(name))).data
    found = data.trials["trial_type"].value_counts()
    found["scored"] = found.filter(["win", "loss", "no_feedback"]).sum()
    assert (found[list(counts)].to_dict(), data.exclusions) == (counts, [])


def test_fontanesis_values_are_shared_between_pairs_and_learn_both_payoffs(reference, tmp_path):
    folder, config = reference / "behaviour/fontanesi2019", {"models": "delta", "pooling": "none"}
    analysis = bids_prl.analyse(folder, tmp_path, {"extends": "fontanesi2019", "fit": config}, progress=False)
    raw = [pd.read_table(path) for path in sorted(folder.rglob("*_beh.tsv"))]
    low, high = pd.concat(run["f_cor"].where(run["accuracy"] == 1, run["f_inc"]) for run in raw).quantile([0.01, 0.99])
    alpha, q, expected = analysis.parameters["mean"][0], np.full(5, (low + high) / 2), []
    for trial in raw[0].itertuples():
        expected.append(q[trial.cor_option if trial.accuracy else trial.inc_option])
        q[[trial.cor_option, trial.inc_option]] += alpha * (
            [trial.f_cor, trial.f_inc] - q[[trial.cor_option, trial.inc_option]]
        )
    np.testing.assert_allclose(
        low + (high - low) * analysis.trials["chosen_value"][: len(expected)], expected, rtol=1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "model"), [("fontanesi2019", "rlddm"), ("turi2017", "rlddm"), ("ds004647", "goNoGo")])
def test_the_newer_models_converge_on_real_data(reference, tmp_path, name, model):
    config = {"extends": name, "fit": {"models": model}}
    assert bids_prl.analyse(reference / "behaviour" / name, tmp_path, config, progress=False).winner.converged


def test_a_diffusion_whose_boundary_differs_by_block_from_a_table_to_the_report(tmp_path):
    rng, trial, people = np.random.default_rng(0), np.arange(100), 8
    first = np.where(trial // 20 % 2, 0.2, 0.8)
    task = pd.DataFrame({"win_A": first, "win_B": 1 - first, "pace": np.where(trial < 50, "calm", "rushed")})
    model = {"observation": "diffusion", "by": {"boundary": "pace"}, "fixed": {"lapse": 0.02}}
    truth = pd.DataFrame(
        {"alpha": expit(rng.normal(0, 0.3, people)), "beta": 3, "non_decision": rng.uniform(0.3, 0.5, people)}
    )
    truth = truth.assign(boundary_calm=rng.normal(2, 0.2, people), boundary_rushed=rng.normal(1.2, 0.1, people))
    trials = bids_prl.simulate(model, truth, schedule=task)
    trials.loc[::67, "response_time"] = 0.03
    fit = {"models": ["delta", "mine"], "regressors": "mine", "define": {"mine": model}, "draws": 400, "chains": 2}
    analysis = bids_prl.analyse(trials, tmp_path, {"fit": fit}, progress=False)

    assert list(analysis.comparison["explains"]) == ["choices", "choices and response times"]
    assert list(analysis.comparison["probability"]) == [1, 1]
    estimates = analysis.parameters.pivot(index="participant_id", columns="parameter", values="mean")
    np.testing.assert_allclose(estimates["non_decision"], truth["non_decision"], atol=0.05)
    (finding,) = analysis.findings.itertuples()
    assert (finding.variable, finding.comparison, finding.headline) == ("boundary", "pace calm - rushed", True)
    assert finding.low < (truth["boundary_calm"] - truth["boundary_rushed"]).mean() < finding.high
    times = analysis.tables["model-mine_checks"].set_index("statistic").filter(like="response_time", axis=0)
    assert len(times) == 3
    np.testing.assert_allclose(times["predicted"], times["observed"], rtol=0.1)
    assert "boundary where pace is rushed" in analysis.report.read_text()
    assert bids_prl.load(tmp_path).winner.learner == analysis.winner.learner
    assert len(bids_prl.simulate(analysis.winner, schedule=task)) == len(trials)


@pytest.mark.usefixtures("_without_figures")
def test_amounts_forced_trials_and_a_models_own_values_reach_the_maps(study):
    for path in study.bids.glob("sub-*/func/*_events.tsv"):
        table = pd.read_table(path)
        table = table.assign(
            points=table["outcome"] * (5 + table.index % 3),
            trial_type=np.where(table.index % 10 == 2, "forced", "free"),
        )
        table.assign(hidden=table.index % 10 == 5).to_csv(path, sep="\t", index=False, na_rep="n/a")
    events = '[events]\nreward = "points"\nforced = { trial_type = "forced" }\nno_feedback = { hidden = true }\n'
    study.config.write_text(events + '[fit]\nmodels = "pearceHall"\npooling = "none"\n')
    assert study("participant", "--participant-label", "01")[0] == 0
    trials = study.table("sub-01/func/*run-1*_events.tsv").set_index("trial_type")
    assert trials.loc["forced", "prediction_error"].notna().all()
    assert trials.loc["no_feedback", "prediction_error"].isna().all()
    assert trials.loc["forced", "choice_probability"].isna().all()
    assert trials.loc["no_feedback", "choice_probability"].notna().all()
    assert {"forced", "forced_feedback"} <= set(study.table("sub-01/func/*run-1_desc-outcome_design.tsv"))

    study.configure(
        '[first_level.designs.surprise]\nregressors.a = { onset = "feedback_onset", modulator = "associability" }\n'
        "contrasts.associability = { a = 1 }\n"
    )
    assert study("participant", "--participant-label", "01")[0] == 0
    assert list(study.out.glob("sub-01/func/*contrast-associability*.nii.gz"))
    study.configure('[simulation]\nschedule = "lesage2017"\n')
    assert_refused(study("behavior"), 64, "schedule = false")


@pytest.mark.usefixtures("_without_figures")
def test_a_model_that_differs_by_a_column_plays_the_schedule(tmp_path, run):
    study, task = Study(tmp_path, run), bids_prl.Schedule(40, 2, after_correct=(6, 9))
    trials = bids_prl.simulate("delta", {"alpha": [0.3, 0.5, 0.4], "beta": 5}, schedule=task)
    trials.iloc[:, :5].assign(trial_type=np.where(trials["run"] == 1, "calm", "wild")).to_csv(
        table := tmp_path / "t.csv"
    )
    study.config.write_text(
        '[fit]\nmodels = "mine"\npooling = "none"\ndefine.mine.by.alpha = "trial_type"\n'
        "[simulation]\nschedule = { trials = 40, runs = 2, after_correct = [6, 9] }\nrecovery = 1\nagents = 5\n"
    )
    code, messages = run(table, study.out, "behavior", "--config", study.config)
    assert code == 0, messages
    assert list(study.table("group/*_recovery.tsv")["parameter"]) == ["alpha_calm", "alpha_wild", "beta"]
    assert set(study.table("group/*_checks.tsv")["kind"]) == {"closed loop"}


@pytest.mark.usefixtures("_without_figures")
def test_a_users_names_for_a_model_and_a_column_keep_their_meaning(tmp_path):
    trials = bids_prl.simulate("delta", {"alpha": [0.3, 0.5, 0.4], "beta": 5}, schedule=bids_prl.Schedule(40)).iloc[
        :, :5
    ]
    own, fit = replace(LEARNERS["delta"], name="kalman"), {"models": "hmm1", "regressors": "hmm1", "pooling": "none"}
    config = {"fit": fit, "events": {"keep": "uncertainty", "expect_unrelated": True}}
    analysis = bids_prl.analyse(trials.assign(uncertainty=7), tmp_path, config, learners=[own], progress=False)
    assert list(analysis.fits["kalman"].parameters["parameter"].unique()) == ["alpha", "beta"]
    assert bids_prl.load(tmp_path).fits["kalman"].learner is None
    assert (analysis.trials["uncertainty"] == 7).all()
    assert analysis.trials["model_uncertainty"].between(0, 0.5).all()
