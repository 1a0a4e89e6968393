from dataclasses import replace

import numpy as np
import pytest

from bids_prl import Schedule, fit, simulate
from bids_prl.behavior.choices import encode_choices
from bids_prl.behavior.reversals import stages_of
from bids_prl.behavior.schedule import SCHEDULES
from bids_prl.fitting.checks.predictive import closed_loop_check, one_step_check
from bids_prl.fitting.simulation import play
from bids_prl.fitting.trialwise import trialwise_values
from bids_prl.learners import LEARNERS
from tests.plain import random_parameters

PLAYERS = {"alpha": [0.6] * 60, "beta": 4}


@pytest.mark.parametrize("reset", ["run", "session"])
@pytest.mark.parametrize("learner", [each for each in LEARNERS.values() if not each.graded], ids=lambda each: each.name)
def test_players_choose_with_the_probabilities_that_the_likelihood_gives(learner, reset):
    rng = np.random.default_rng(0)
    parameters = random_parameters(learner, 100, rng)
    trials = play(learner, parameters, Schedule(50, 2, after_correct=(5, 8)), rng, reset, miss_rate=0.1)
    values = trialwise_values(
        learner, encode_choices(trials.assign(participant_id=trials["player"]), reset), parameters[None]
    )
    answered = trials.loc[values.index]
    np.testing.assert_allclose(values["chosen_value"], answered["chosen_value"], atol=1e-12)
    # With two options, choosing the likelier one has a known probability on every trial.
    p = values["choice_probability"][(values["choice_probability"] - 0.5).abs() > 1e-9]
    expected = np.maximum(p, 1 - p)
    assert abs(((p > 0.5) - expected).sum()) < 3.5 * np.sqrt((expected * (1 - expected)).sum())


def test_zuhlsdorffs_task():
    trials = simulate("delta", PLAYERS, schedule="zuhlsdorff2023")
    stages = stages_of(trials)
    assert set(stages[stages["reversed"]].groupby("stage")["correct"].sum()) == set(range(10, 16))
    assert stages.groupby([trials["participant_id"], trials["run"]])["stage"].nunique().max() == 10
    assert trials.groupby(stages["correct"])["outcome"].mean().tolist() == pytest.approx([0.15, 0.85], abs=0.015)
    assert (trials["side"] == "left").mean() == pytest.approx(0.5, abs=0.01)


def test_lesages_task():
    trials = simulate("delta", PLAYERS | {"beta": 1.5}, schedule="lesage2017")
    assert set(trials.groupby("participant_id").size()) == {360}
    stages = stages_of(trials).query("reversed").groupby("stage")["correct"]
    streaks = stages.agg(lambda correct: "".join(map(str, correct.astype(int))).find("11111"))
    assert ((streaks == stages.size() - 5) | ((streaks == -1) & (stages.size() == 20))).all()
    assert 0 < (streaks == -1).mean() < 1


def test_a_described_task_with_three_options_and_fixed_blocks():
    trials = simulate(
        "dualStim",
        {"alpha_rew": 0.5, "alpha_pun": 0.5, "beta": 5, "kappa_stim": 0},
        schedule=Schedule(300, options=3, after_trials=(25, 25)),
    )
    assert set(stages_of(trials).groupby("stage").size()) == {25}
    assert set(trials["best"]) == set(trials["choice"]) == {1, 2, 3}


@pytest.mark.parametrize("kind", ["closed loop", "one step"])
def test_predictive_checks_pass_the_true_model_and_fail_a_wrong_one(kind):
    schedule, rng = replace(SCHEDULES["lesage2017"], runs=1), np.random.default_rng(0)
    trials = simulate("deltaStim", {"alpha": [0.3] * 30, "beta": 3, "kappa_stim": 1.2}, schedule=schedule).assign(
        cell="all"
    )

    def outside(parameters):
        learner, draws = LEARNERS["deltaStim"], np.tile(parameters, (100, 30, 1))
        if kind == "closed loop":
            units = trials[["participant_id", "cell"]].drop_duplicates()
            table = closed_loop_check(trials, learner, draws, units, schedule, "run", rng)
        else:
            values = trialwise_values(learner, encode_choices(trials), draws[:1])
            table = one_step_check(trials.join(values.filter(like="probability")), 2, rng)
        assert table["trial"].dropna().tolist() == [-3, -2, -1] * (kind == "closed loop") + [*range(1, 9)]
        return table[~table["observed"].between(table["low"], table["high"])]["statistic"].tolist()

    assert len(outside([0.3, 3, 1.2])) <= 2
    assert {"win_stay", "lose_shift", "accuracy"} <= set(outside([0.3, 3, 0.0]))


def test_estimates_under_lesages_objective_are_not_simulated_from():
    result = fit(simulate("delta", PLAYERS | {"alpha": 0.5}), "hmm1", pooling="none", objective="lesage")
    with pytest.raises(Exception, match="no likelihood"):
        simulate(result)
