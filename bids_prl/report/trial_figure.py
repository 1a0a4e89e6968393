"""Shifts, outcomes, and the model's probability of a shift. Everyone has one, so it is drawn without matplotlib."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bids_prl.report.page import COLOURS, GREY, render

# In points.
_WIDTH, _ROW, _FOOT = 648, 72, 28
_LEFT, _RIGHT, _SHIFT, _STAY = 38, 638, 19, 63


def trial_figure(runs: Sequence[tuple[str, pd.DataFrame]]) -> bytes:
    """An SVG with a row for each run."""
    longest = max(len(trials) for _, trials in runs)
    places = np.linspace(_LEFT, _RIGHT, longest + 2).round(2)
    numbers = np.unique(np.linspace(1, longest, 7).round().astype(int))
    layout = {"width": _WIDTH, "row": _ROW, "left": _LEFT, "right": _RIGHT, "shift": _SHIFT, "stay": _STAY}
    return render(
        "trials.svg",
        **layout,
        height=_ROW * len(runs) + _FOOT,
        colours=COLOURS,
        grey=GREY,
        ticks=zip(numbers, places[numbers], strict=True),
        runs=[{"name": name} | _paths(trials, places) for name, trials in runs],
    )


def _paths(trials: pd.DataFrame, places: np.ndarray) -> dict[str, str]:
    x, kind = places[1 : len(trials) + 1], trials["trial_type"].to_numpy()
    y = _height(trials["this_choice"].map({"stay": 0, "shift": 1}).fillna(0.5))

    def marks(where: np.ndarray, shape: str, heights: np.ndarray = y) -> str:
        return "".join(f"M{a} {b}{shape}" for a, b in zip(x[where].tolist(), heights[where].tolist(), strict=True))

    paths = {
        "wins": marks(kind == "win", "h0"),
        "losses": marks(kind == "loss", "m-1.5-1.5l3 3m0-3l-3 3"),
        "others": marks(np.isin(kind, ["forced", "no_feedback"]), "m-1.5 0h3"),
        "misses": marks(kind == "missed", "m0-3.5v7"),
        "model": "",
        "reversals": "",
    }
    if "stay_probability" in trials:
        curve = _height(1 - trials["stay_probability"])
        known = np.isfinite(curve)
        pens = np.where(np.append(False, known[:-1]), "L", "M")  # the line breaks at a miss
        paths["model"] = "".join(map("{}{} {}".format, pens[known], x[known], curve[known]))
    if "best" in trials and "context" not in trials:
        best = trials["best"].ffill()
        changes = ((best != best.shift()) & best.shift().notna()).to_numpy()
        shape = f"m{(places[0] - places[1]) / 2:.2f} 0V{_STAY + 4}"
        paths["reversals"] = marks(changes, shape, np.full(len(x), _SHIFT - 4))
    return paths


def _height(share_of_shifts: pd.Series) -> np.ndarray:
    return (_STAY + (_SHIFT - _STAY) * share_of_shifts.to_numpy(float)).round(1)
