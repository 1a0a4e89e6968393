"""Conventional measures, which need no model."""

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import group_numbers, previous


def measure(trials: pd.DataFrame) -> pd.DataFrame:
    """One row for each person and session of a trial table.

    Stays and shifts compare each answered trial with the one before it in the same run and context.
    """
    trials = trials.reset_index(drop=True)
    answered = trials[trials["choice"].notna()]
    sequence = group_numbers(answered, "participant_id", "session", "run", "context")
    choice = pd.factorize(answered["choice"])[0]
    stayed = choice == previous(choice, sequence)
    last_outcome = previous(answered["outcome"].to_numpy(int), sequence)
    scores = pd.DataFrame(
        {
            "wins": answered["outcome"].astype(int),
            "win_stay": np.where(last_outcome == 1, stayed, np.nan),
            "lose_shift": np.where(last_outcome == 0, ~stayed, np.nan),
        }
    )
    if "best" in trials:
        scores["accuracy"] = (answered["choice"] == answered["best"]).astype(float).where(answered["best"].notna())
    if "response_time" in trials:
        scores["response_time"] = answered["response_time"]

    keys = [trials[column] for column in ("participant_id", "session") if column in trials]
    grouped = scores.reindex(trials.index).groupby(keys, sort=False, dropna=False)
    counts = {
        "trials": grouped.size(),
        "missed": grouped.size() - grouped["wins"].count(),
        "wins": grouped["wins"].sum().astype(int),
        "after_win": grouped["win_stay"].count(),
        "after_loss": grouped["lose_shift"].count(),
    }
    return pd.concat([pd.DataFrame(counts), grouped.mean().drop(columns="wins")], axis=1).reset_index()
