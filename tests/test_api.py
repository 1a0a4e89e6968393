from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.real_fits import read_dataset
from bids_prl import Parameter, Schedule, compare, fit, simulate
from bids_prl.behavior.choices import encode_choices
from bids_prl.config.study import FitOptions
from bids_prl.errors import UserError
from bids_prl.fitting.learner_choice import choose_learners
from bids_prl.learners import LEARNERS

TASK = Schedule(80, after_correct=(8, 12))


@pytest.fixture(scope="module")
def trials():
    return simulate("delta", {"alpha": np.linspace(0.3, 0.7, 8), "beta": 4, "group": list("aaaabbbb")}, schedule=TASK)


def test_reiter2017_from_plain_tables(reference):
    data, _ = read_dataset(reference / "behaviour", "reiter2017")
    results = [fit(data, model, draws=1000) for model in ("delta", "dualFictitious")]
    assert all(result.converged for result in results)
    assert compare(results)["model"][0] == "dualFictitious"
    values = results[0].trials
    assert values.index.equals(data.index)
    assert values["chosen_value"].isna().tolist() == data["choice"].isna().tolist()
    facts = pd.read_table(reference / "behaviour/facts.tsv").query("dataset == 'reiter2017'")
    assert values.groupby("participant_id")["outcome"].sum().tolist() == facts["wins"].tolist()
    assert simulate(results[1], schedule="lesage2017")["participant_id"].nunique() == 22


def test_hbayesdms_layout_gives_the_same_fit(trials):
    theirs = trials.assign(
        subjID=trials["participant_id"], outcome=50 * trials["outcome"] - 25, trial=trials.index % 80
    )
    theirs = theirs.drop(columns=["participant_id", "run"]).sort_values("trial", kind="stable")  # people interleaved
    ours, again = (fit(table, "delta", draws=500) for table in (trials, theirs))
    pd.testing.assert_frame_equal(ours.differences, again.differences)
    pd.testing.assert_series_equal(ours.trials["prediction_error"][theirs.index], again.trials["prediction_error"])


def test_a_users_prior_moves_the_posterior(trials):
    result = fit(trials, "delta", draws=500, priors={"alpha": {"beta": [9000, 1000], "spread": 0.01}})
    assert result.parameters.query("parameter == 'alpha'")["mean"].between(0.88, 0.92).all()


def test_constants_reach_the_equations(trials):
    values = fit(trials, "hmm1", pooling="none", constants={"win_correct": 0.9, "win_incorrect": 0.6}).trials
    assert values["chosen_value"].between(0.6, 0.9).all()


def test_people_who_are_numbered_are_named_where_a_fit_does_not_converge():
    trials = simulate("dual", {"participant_id": [1, 2, 3], "alpha_rew": 0.5, "alpha_pun": 0.5, "beta": 3})
    with pytest.warns(UserWarning, match="slow to mix: [123]"):
        assert not fit(trials, "dual", chains=2, draws=100, max_draws=100).converged


@pytest.mark.slow
def test_a_planted_group_by_drug_effect_on_threshold_is_found():
    rng = np.random.default_rng(0)
    sessions = pd.DataFrame(np.ndindex(44, 2, 2), columns=["participant_id", "pill", "patch"])
    person, smoker = sessions["participant_id"], sessions["participant_id"] < 24
    sessions = sessions.assign(
        session=sessions.index % 4,
        group=np.where(smoker, "smoker", "control"),
        p_reversal=0.2 * np.exp(rng.normal(0, 0.2, 44))[person],
        threshold=rng.normal(0.5, 0.05, 44)[person]
        + rng.normal(0, 0.02, 176)
        - 0.07 * smoker * (1 - sessions["patch"]),
        beta=7 * np.exp(rng.normal(0, 0.2, 44))[person],
        delay_weight=0.15 * np.exp(rng.normal(0, 0.3, 44))[person],
    )
    result = fit(simulate("hmm2", sessions, schedule="lesage2017"), "hmm2", within=["pill", "patch"], draws=1000)
    assert result.converged
    effects = result.differences.query("parameter == 'threshold' and kind == 'interaction'").set_index("comparison")
    planted = effects.loc["group (control - smoker) × patch (0 - 1)"]
    assert 0 < planted["hdi95_low"] < 0.07 < planted["hdi95_high"]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t.drop(columns="participant_id"), {}, "no column participant_id"),
        (lambda t: t.rename(columns={"choice": "resp"}), {}, "no column choice"),
        (lambda t: t.assign(trial=t.index % 40), {}, "`trial` goes down"),
        (lambda t: t.assign(outcome=t["outcome"] + 1), {}, "which are wins"),
        (lambda t: t.assign(group=t["side"]), {}, "group varies within a participant_id"),
        (lambda t: t[:80], {}, "one person is not a cohort"),
        (lambda t: t, {"draw": 10}, "Did you mean draws?"),
        (lambda t: t, {"model": "hmm3"}, "Did you mean hmm"),
        (lambda t: t, {"priors": {"alpha": {"normal": [0, 1]}}}, "needs a beta prior"),
        (lambda t: t, {"priors": {"alfa": {"spread": 1}}}, "Did you mean alpha?"),
        (lambda t: t, {"objective": "lesage"}, "only with pooling"),
    ],
)
def test_faults(trials, change, arguments, message):
    with pytest.raises(UserError, match=message):
        fit(change(trials), **arguments)


def test_only_fits_of_the_same_trials_are_compared(trials):
    with pytest.raises(UserError, match="same trials"):
        compare([fit(table, "delta", pooling="none") for table in (trials[:160], trials[160:320])])


def test_a_result_is_simulated_with_the_reset_of_its_fit(trials):
    result, task = fit(trials, "delta", pooling="none", reset="session"), Schedule(20, runs=2)
    played = simulate(result, schedule=task)
    assert played.equals(simulate(result, schedule=task, reset="session"))
    assert not played.equals(simulate(result, schedule=task, reset="run"))


def test_a_prior_is_for_parameters_of_its_own_family(trials):
    delta = LEARNERS["delta"]
    other = replace(delta, name="other", parameters=[Parameter("alpha", "normal", (0.5, 0.2)), delta.parameters[1]])
    for family, expected in (("beta", [(3, 4, 0.5), (0.5, 0.2, 1)]), ("normal", [(1.2, 1.2, 1), (3, 4, 0.5)])):
        options = FitOptions(models=["delta"], priors={"alpha": {family: [3, 4], "spread": 0.5}})
        chosen = choose_learners(options, encode_choices(trials), [other])
        assert [(*each.parameters[0].prior, each.parameters[0].spread) for each in chosen] == expected
