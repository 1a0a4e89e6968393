"""Conventional measures, which need no model."""

import numpy as np
import pandas as pd

from bids_prl.behavior.history import NONE
from bids_prl.behavior.reversals import reversal_events
from bids_prl.behavior.sequences import free_choices, group_numbers, is_forced, last_repeatable

TESTED = [
    "score",
    "win_stay",
    "lose_shift",
    "accuracy",
    "trials_to_criterion",
    "perseverative_errors",
    "reversals",
    "failed_reversals",
    "response_time",
]
_SUMMED = {"wins", "score", "after_win", "after_loss", "reversals", "failed_reversals", "perseverative_errors"}


def transitions(trials: pd.DataFrame) -> pd.DataFrame:
    """For each free choice, whether it `stayed`, and the `last_outcome` (-1 for none) in its run and context."""
    answered = free_choices(trials)
    last = last_repeatable(answered, group_numbers(answered, "participant_id", "session", "run", "context"))
    choice, outcome = pd.factorize(answered["choice"])[0], answered["outcome"].fillna(NONE).to_numpy(int)
    last_choice, last_outcome = (np.append(values, NONE)[last] for values in (choice, outcome))
    return pd.DataFrame({"stayed": choice == last_choice, "last_outcome": last_outcome}, answered.index)


def measure(trials: pd.DataFrame, criterion: int = 5) -> pd.DataFrame:
    """One row for each person and session of a trial table. Missed trials are counted, and otherwise passed over."""
    trials = trials[~is_forced(trials)].reset_index(drop=True)
    steps = transitions(trials)
    outcome, after_win, after_loss = (
        trials["outcome"][steps.index],
        steps["last_outcome"] == 1,
        steps["last_outcome"] == 0,
    )
    scores = pd.DataFrame(
        {
            "wins": outcome,
            "score": 2 * outcome - 1,
            "after_win": after_win,
            "after_loss": after_loss,
            "win_stay": steps["stayed"].where(after_win),
            "lose_shift": (~steps["stayed"]).where(after_loss),
        },
        dtype=float,
    )
    if "best" in trials:
        scores = scores.join(reversal_events(trials, criterion))
    if "response_time" in trials:
        scores["response_time"] = trials["response_time"]
    keys = [trials[column] for column in ("participant_id", "session") if column in trials]
    grouped = scores.reindex(trials.index).groupby(keys, sort=False, dropna=False)
    table = grouped.agg({name: "sum" if name in _SUMMED else "mean" for name in scores})
    if "best" in trials:  # where it is unknown for a whole session, its counts are unknown too, and not zero
        table.loc[table["accuracy"].isna(), ["reversals", "failed_reversals", "perseverative_errors"]] = np.nan
    table.insert(0, "missed", grouped.size() - grouped["after_win"].count())
    table.insert(0, "trials", grouped.size())
    return table.astype({name: "Int64" for name in table if name in _SUMMED}).reset_index()
