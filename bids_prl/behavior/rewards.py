"""Graded rewards, on the scale of losses (0) and wins (1), for which priors and starting values are made."""

import numpy as np
import pandas as pd

REWARD, FORGONE = "scaled_reward", "scaled_forgone"  # columns of the trial table

_TAIL = 0.01  # a rare jackpot would otherwise squeeze all other rewards together


def reward_range(rewards: pd.Series) -> tuple[float, float]:
    """The rewards that count as 0 and 1. Of two amounts, those are the lower and the higher.

    >>> reward_range(pd.Series([-5, 20, 20]))
    (-5.0, 20.0)
    """
    known = rewards.dropna()
    low, high = np.quantile(known, _TAIL, method="lower"), np.quantile(known, 1 - _TAIL, method="higher")
    return (float(low), float(high)) if low < high else (float(known.min()), float(known.max()))


def with_scaled_rewards(trials: pd.DataFrame, span: tuple[float, float] | None, forgone: bool) -> pd.DataFrame:
    """Without a `span`, rewards are not graded, and a forgone outcome is 1 or 0 already."""
    low, high = span or (0, 1)
    names = ({REWARD: "reward"} if span else {}) | ({FORGONE: "forgone"} if forgone and "forgone" in trials else {})
    return trials.assign(**{new: ((trials[old] - low) / (high - low)).round(9) for new, old in names.items()})
