"""Graded rewards, forgone outcomes, changing offers, forced trials and choices without feedback, as they are read."""

import numpy as np
import pandas as pd
import pytest

from bids_prl import Schedule, UserError, simulate
from bids_prl.behavior.choices import encode_choices
from bids_prl.behavior.measures import measure
from bids_prl.config.study_file import validate_study
from bids_prl.dataset.frame import read_frame
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.learners import LEARNERS


@pytest.fixture(scope="module")
def data():
    """Three people, who each learn two interleaved pairs."""
    pair = np.random.default_rng(0).integers(2, size=80)
    chances = {f"win_{name}": np.where(pair == k // 2, 0.8 - 0.6 * (k % 2), np.nan) for k, name in enumerate("ABCD")}
    played = simulate("delta", {"alpha": [0.2, 0.4, 0.6], "beta": 6}, schedule=pd.DataFrame(chances))
    first, second = played["offered"].str[0], played["offered"].str[2]
    columns = {"pair": first + second, "left": first, "right": second, "points": 100 * played["outcome"] - 25}
    return played[["participant_id", "choice", "outcome"]].assign(**columns)


def read(data, **events):
    return read_frame(data, validate_study({"events": events}, "study"))[0]


def likelihood(trials, model="dualStim"):
    learner = LEARNERS[model]
    return Likelihood(learner, encode_choices(trials))(np.tile([0.3, 0.5, 4, 0.7][: len(learner.parameters)], (3, 1)))


@pytest.mark.parametrize(
    ("offered", "change"),
    [
        (["left", "right"], {}),
        (["right", "left"], {"left": lambda d: d["left"].str.lower()}),
        ("pair", {}),
        ("pair", {"pair": lambda d: d["right"] + "-" + d["left"]}),
        ("pair", {"pair": lambda d: "['" + d["right"] + "', '" + d["left"] + "']"}),
        (["left", "third", "right"], {"third": np.nan}),
    ],
)
def test_pairs_that_never_meet_are_contexts_however_they_are_written(data, offered, change):
    apart, together = read(data, context="pair"), read(data.assign(**change), offered=offered)
    np.testing.assert_allclose(likelihood(together), likelihood(apart), rtol=1e-12)
    pd.testing.assert_frame_equal(measure(together), measure(apart))


@pytest.mark.parametrize("dropped", [[], ["outcome"]])
def test_two_amounts_of_any_size_are_a_loss_and_a_win(data, dropped):
    graded, plain = read(data.drop(columns=dropped), context="pair", reward="points"), read(data, context="pair")
    np.testing.assert_array_equal(graded["outcome"], plain["outcome"])
    np.testing.assert_allclose(likelihood(graded), likelihood(plain), rtol=1e-12)


def test_the_scale_of_rewards_ignores_their_unit_and_one_jackpot(data):
    points = data["points"] + np.random.default_rng(1).normal(0, 10, len(data))

    def scaled(values, **events):
        return read(data.assign(points=values), context="pair", reward="points", **events)["scaled_reward"]

    np.testing.assert_allclose(scaled(points / 100 + 7), scaled(points), atol=1e-8)
    np.testing.assert_allclose(
        scaled(points.mask(points == points.max(), 1e6)).drop(points.idxmax()), scaled(points).drop(points.idxmax())
    )
    np.testing.assert_allclose(scaled(points, reward_range=[0, 50]), points / 50, atol=1e-8)


def test_a_forgone_outcome_that_is_always_the_opposite_gives_the_fictitious_learner(data):
    words = data.assign(
        outcome=data["outcome"].map({1: "win", 0: "loss"}), other=data["outcome"].map({0: "Win", 1: "loss"})
    )
    shown = likelihood(read(words, context="pair", forgone="other"), "deltaStim")
    np.testing.assert_allclose(shown, likelihood(read(data, context="pair"), "fictitious"), rtol=1e-12)


def test_a_choice_without_an_outcome_is_missed_until_it_is_listed(data):
    silent = data.assign(outcome=data["outcome"].mask(data.index % 80 >= 70), late=data.index % 80 >= 70)
    missed, scored = read(silent, context="pair"), read(silent, context="pair", no_feedback={"outcome": "n/a"})
    assert (missed["trial_type"].eq("missed").sum(), scored["trial_type"].eq("no_feedback").sum()) == (30, 30)
    assert measure(scored)["missed"].sum() == 0
    assert (likelihood(scored) < likelihood(missed)).all()
    unshown = read(data.assign(late=silent["late"]), context="pair", no_feedback={"late": True})
    for same in (unshown, read(silent, offered="pair")):
        np.testing.assert_allclose(likelihood(same), likelihood(scored), rtol=1e-12)


def test_one_option_on_offer_is_a_forced_trial(data):
    forced = data.index % 5 == 0
    alone = read(data.assign(pair=data["pair"].mask(forced, data["choice"])), offered="pair")
    listed = read(data.assign(kind=np.where(forced, "Forced", "free")), context="pair", forced={"kind": "forced"})
    np.testing.assert_allclose(likelihood(alone), likelihood(listed), rtol=1e-12)
    assert list(measure(listed)["trials"]) == [64] * 3


@pytest.mark.parametrize(
    ("events", "change", "message"),
    [
        ({"offered": "left"}, {}, "is not among the options `offered`"),
        ({"offered": "both"}, {"both": lambda d: d["pair"].mask(d.index == 3)}, "line 3: both does not say"),
        ({"offered": "choice"}, {}, "every trial is forced"),
        ({"forced": {"left": "Z"}}, {}, "no choice here or elsewhere matches `forced`.*left has"),
        ({"no_feedback": {"left": "Z"}}, {}, "matches `no_feedback`"),
        ({"reward": "left"}, {}, "line 0, column left"),
        ({"reward": "points"}, {"points": lambda d: d["points"].mask(d.index == 5)}, "line 5: .* no `reward`"),
        ({"reward": "points"}, {"points": 1}, "every `reward` is the same"),
        ({"reward_range": [0, 1]}, {}, "needs `reward`"),
        ({"forgone": "points"}, {}, "not coded as the outcomes are"),
        ({"inputs": "points"}, {"points": lambda d: d["points"].mask(d.index == 5)}, "line 5: points is n/a"),
        ({"inputs": "left"}, {}, "column left"),
        ({"inputs": "a b"}, {"a b": 1}, "Rename that column"),
    ],
)
def test_what_cannot_be_meant_is_refused(data, events, change, message):
    with pytest.raises(UserError, match=message):
        read(data.assign(**change), context="pair", **events)


def test_a_forgone_outcome_needs_one_other_option():
    three = simulate("delta", {"alpha": [0.3] * 3, "beta": 6}, schedule=Schedule(60, options=3))
    with pytest.raises(UserError, match="these trials offer more"):
        encode_choices(read(three.assign(other=1), forgone="other", options=[1, 2, 3]))
