from itertools import product

import numpy as np
import pandas as pd
import pytest

from bids_prl import Schedule, simulate
from bids_prl.behavior.engagement import disengaged, engagement_flags, engagement_reasons
from bids_prl.behavior.learning_evidence import learning_evidence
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
    measures["session"] = list("123123")
    reasons = engagement_reasons(measures, list(engagement_flags(measures, 2, lesage=True, max_failed=9)))
    assert reasons.notna().tolist() == [False, True, False, True, True, False]
    assert reasons[3] == "win-stay is not above chance; too many failed reversals"
    assert disengaged(measures, reasons).notna().tolist() == [False, True, False, True, True, True]
    assert len(list(engagement_flags(measures, 3, lesage=True, max_failed=None))) == 1


def share_not_learning(parameters, model="deltaStim", **task):
    players = pd.DataFrame({"alpha": 0.4, "kappa_stim": 0} | parameters, range(200))
    return (learning_evidence(simulate(model, players, schedule=Schedule(160, **task)))["learning"] <= 0).mean()


def test_only_people_who_do_not_learn_are_flagged():
    assert share_not_learning({"beta": 4}, after_correct=(6, 10)) == 0
    assert share_not_learning({"beta": 4, "kappa_stim": 1}, after_trials=(20, 30)) <= 0.01
    assert share_not_learning({"beta": 4}) <= 0.02  # nothing reverses, so learning looks like a fixed choice
    assert share_not_learning({"beta": 0}, after_correct=(6, 10)) >= 0.95
    assert share_not_learning({"beta": 0, "kappa_stim": 30}, after_correct=(6, 10)) == 1


def test_the_evidence_of_learning_matches_a_plain_calculation():
    trials = simulate("delta", {"alpha": 0.5, "beta": 3}, schedule=Schedule(60, after_trials=(10, 10)))
    likelihoods = []
    for other, rate, beta in product((0, 1), (0.03, 0.07, 0.15, 0.3, 0.5, 0.75, 1), 2 ** np.arange(7)):
        q, likelihood = np.full(2, 0.5), 1.0
        for choice, won in zip(trials["choice"].astype(int) - 1, trials["outcome"], strict=True):
            likelihood *= 0.01 + 0.98 / (1 + np.exp(beta * (q[1 - choice] - q[choice])))
            q[choice] += rate * (won - q[choice])
            q[1 - choice] += other * rate * (1 - won - q[1 - choice])
        likelihoods.append(likelihood)
    counts = trials["choice"].value_counts()
    expected = np.log(np.mean(likelihoods)) - (counts * np.log(counts / 60)).sum()
    assert learning_evidence(trials)["learning"].item() == pytest.approx(expected)
