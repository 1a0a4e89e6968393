"""The small demo: three groups of twelve, analysed with the defaults."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd

from bids_prl.behavior.schedule import Schedule
from bids_prl.demo.scenario import Expected, Region, Scenario, matched_people

_GROUPS = ("CUD", "GD", "HC")
_PARAMETERS = {
    "alpha_rew": (0.7, 0.3),
    "alpha_pun": (0.3, 0.3),
    "beta": (4.5, 0.15),
    "kappa_stim": (0.7, 0.15),
    "kappa_side": (0.5, 0.15),
}

_LESS_STICKY = 1.3  # about seven standard errors, so that it survives correction with any seed

# A prediction error is the outcome minus the value, so it shows in both of those maps as well.
_ERROR = {"predictionError": 1, "outcome": 1, "feedbackValue": -1, "strictPredictionError": 1}


def _sessions(rng: np.random.Generator) -> pd.DataFrame:
    people = matched_people(dict.fromkeys(_GROUPS, 12), "dualStimSide", _PARAMETERS, rng)
    return people.assign(kappa_stim=people["kappa_stim"] - _LESS_STICKY * (people["group"] == "GD"))


def _timing(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    to_feedback = rng.uniform(1.5, 5, count)
    return {
        "response_time": rng.uniform(0.5, 1.3, count),
        "to_feedback": to_feedback,
        "to_next": to_feedback + rng.uniform(1.5, 5, count),
    }


def _centred(column: str | None) -> Callable[[pd.DataFrame], pd.Series | float]:
    return lambda trials: trials[column] - trials[column].mean() if column else 1.0


def _region(
    name: str,
    centre: tuple[float, float, float],
    signal: tuple[str, str | None],
    contrasts: dict[str, int],
    usual: float,
    gd: float | None = None,
) -> Region:
    amplitudes = dict.fromkeys(_GROUPS, usual) | {"GD": gd or usual}
    differences = {f"{a}Minus{b}": amplitudes[a] - amplitudes[b] for a, b in combinations(_GROUPS, 2)}
    expected = [
        Expected(contrast, test, int(np.sign(sign * size)))
        for contrast, sign in contrasts.items()
        for test, size in (
            {"mean": usual} | amplitudes | ({} if contrast.startswith("strict") else differences)
        ).items()
        if size
    ]
    return Region(name, centre, signal[0], _centred(signal[1]), lambda session: amplitudes[session["group"]], expected)


SCENARIO = Scenario(
    config=None,
    model="dualStimSide",
    schedule=Schedule(trials=64, runs=2, after_correct=(6, 10)),
    sessions=_sessions,
    timing=_timing,
    regions=[
        _region("left motor cortex", (-38, -22, 54), ("onset", None), {"choice": 1}, 1.5),
        _region("visual cortex", (4, -84, 4), ("feedback_onset", None), {"feedback": 1}, 1.5),
        _region("medial prefrontal cortex", (-2, 48, -6), ("onset", "chosen_value"), {"chosenValue": 1}, 5),
        _region("right striatum", (16, 10, -4), ("feedback_onset", "prediction_error"), _ERROR, 4),
        _region("left insula", (-38, 18, 0), ("feedback_onset", "prediction_error"), _ERROR, -4),
        _region("right parietal cortex", (40, -50, 44), ("feedback_onset", "prediction_error"), _ERROR, 3, gd=8),
    ],
    differences=[("kappa_stim", "GD - HC", -1), ("kappa_stim", "CUD - GD", 1)],
    voxel_size=5,
    exhaustive=True,
)
