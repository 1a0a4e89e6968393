import numpy as np
import pandas as pd
import pytest

from bids_prl.behavior.engagement import disengaged, engagement_flags
from bids_prl.behavior.measures import measure


def test_a_worked_example():
    #          learned  | perseverates, learns | fails  | unfinished
    choice = "BAAA-A" + "AAAABBB" + "BABA" + "AB"
    best = "AAAAAA" + "BBBBBBB" + "AAAA" + "BB"
    outcome = "0111-1" + "0100111" + "0101" + "00"
    columns = {"choice": choice, "best": best, "outcome": outcome}
    trials = pd.DataFrame({name: list(text) for name, text in columns.items()}).replace("-", None)
    (row,) = measure(
        trials.assign(participant_id="sub-1", outcome=trials["outcome"].astype(float)), criterion=3
    ).to_dict("records")
    assert row == {
        "participant_id": "sub-1",
        "trials": 19,
        "missed": 1,
        "wins": 10,
        "score": 2,
        "after_win": 10,
        "after_loss": 7,
        "win_stay": 0.9,
        "lose_shift": pytest.approx(5 / 7),
        "accuracy": pytest.approx(10 / 18),
        "reversals": 3,
        "failed_reversals": 1,
        "trials_to_criterion": 5.5,
        "perseverative_errors": 1,
    }


def test_contexts_are_followed_apart():
    trials = pd.DataFrame(
        {"participant_id": 1, "context": list("xyxyxy"), "choice": list("ACACAD"), "outcome": [1, 1, 1, 0, 1, 1]}
    )
    assert measure(trials)[["win_stay", "after_win", "lose_shift", "after_loss"]].to_numpy().tolist() == [[1, 3, 1, 1]]


def test_engagement():
    measures = pd.DataFrame(
        {
            "participant_id": list("aaabbb"),
            "win_stay": [0.9, 0.53, 0.9, 0.5, np.nan, 0.95],
            "after_win": [100, 100, 100, 100, 0, 100],
            "reversals": 30,
            "failed_reversals": [9, 0, 0, 10, 0, 0],
        }
    )
    flags = engagement_flags(measures, 2, max_failed=9)
    assert flags.notna().tolist() == [False, True, False, True, True, False]
    assert flags[3] == "win-stay is not above chance; too many failed reversals"
    assert disengaged(measures, flags).notna().tolist() == [False, True, False, True, True, True]
    assert engagement_flags(measures, 3).notna().sum() == 1
