"""A trial as the numbers that learners read. Real and simulated trials both pass through here."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.behavior.rewards import FORGONE, REWARD

NONE = -1


def history_inputs(
    last_option: np.ndarray, last_side: np.ndarray, chosen: Any, side: np.ndarray, offered: np.ndarray
) -> dict[str, np.ndarray]:
    """What is known before the choice, by name. `offered` has shape (trial, option).

    `last_option` is the latest choice among these options, and `last_side` (0 or 1) the latest side in time. The option
    `chosen` is now at `side`, and the other opposite. Each is NONE where there is none. Sides describe pairs only.
    """
    inputs, known = {}, (last_side != NONE) & (side != NONE)
    for k, on_offer in enumerate(offered.T):
        inputs[f"offered_{k}"] = on_offer.astype(np.int8)
        inputs[f"same_stimulus_{k}"] = (last_option == k).astype(np.int8)
        inputs[f"same_side_{k}"] = ((on_offer > 0) & known & ((side == last_side) == (chosen == k))).astype(np.int8)
    return inputs


def response_inputs(option: np.ndarray, options: int, trials: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The choice and what followed it, by name, from columns of a trial table. What is n/a there is 0 here."""
    inputs = {f"chosen_{k}": (option == k).astype(np.int8) for k in range(options)}
    sources = {
        "outcome": ("outcome", "feedback"),
        REWARD: ("reward", None),
        FORGONE: ("forgone", "forgone_shown"),
        "response_time": ("response_time", "timed"),
    }
    for column, (name, is_known) in sources.items():
        if column in trials and trials[column].dtype.kind in "biuf":
            values = np.asarray(trials[column], float)
            inputs[name] = np.nan_to_num(values)
            if is_known:
                inputs[is_known] = np.isfinite(values).astype(np.int8)
    if "response_time" in inputs:
        inputs["response_time"] = inputs["response_time"].clip(min=0)  # a press may come just before the onset
    return inputs | {"outcome": inputs["outcome"].astype(np.int8)}


def go_inputs(labels: pd.Series, option: np.ndarray) -> dict[str, np.ndarray]:
    """Which of two options is to act: the one called go or, of 0 and 1, the latter. Other labels do not say."""
    codes, names = pd.factorize(labels)
    words = [str(name).lower().removesuffix(".0") for name in names]
    go = "1" if set(words) <= {"0", "1"} else "go"
    if len(words) > 2 or (go == "go" and go not in words):
        return {}
    second = (np.array(words) == go)[codes] == (option == 1)
    return {"go_0": (~second).astype(np.int8), "go_1": second.astype(np.int8)}
