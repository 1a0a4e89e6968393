"""A regressor's events, from a run's trials."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from bids_prl.behavior.measures import transitions
from bids_prl.behavior.sequences import OFFERED, group_numbers
from bids_prl.config.designs import Design, Regressor
from bids_prl.config.values import Condition, matches
from bids_prl.errors import UsageError, listed, suggestion

_LEVELS = {"trial_type": ["win", "loss", "missed", "forced", "no_feedback"], "this_choice": ["stay", "shift", "none"]}
_LEVELS["next_choice"] = _LEVELS["this_choice"]


def with_stays_and_shifts(trials: pd.DataFrame) -> pd.DataFrame:
    """Add `this_choice` and `next_choice`: stay, shift or none, within the run and context and across misses."""
    steps = transitions(trials)
    this = pd.Series(
        np.where(steps["last_outcome"] < 0, "none", np.where(steps["stayed"], "stay", "shift")), steps.index
    )
    sequence = group_numbers(trials.loc[steps.index], "participant_id", "session", "run", "context", OFFERED)
    return trials.assign(this_choice=this, next_choice=this.groupby(sequence).shift(-1, fill_value="none"))


def events_of(regressor: Regressor, trials: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
    """The onset, duration and modulation of the events between two times, centred over just those."""
    trials = trials.reindex(columns=list({*regressor.columns, *regressor.where})).dropna(subset=regressor.columns)
    keep = trials[regressor.onset].between(start, end)
    for column, wanted in regressor.where.items():
        keep &= matches(trials[column], wanted)
    trials, heights = trials[keep], np.ones(keep.sum())
    if regressor.modulator and len(trials):
        heights = regressor.offset + regressor.scale * trials[regressor.modulator].to_numpy(float)
        if regressor.centre is True:
            heights = heights - heights.mean() if np.ptp(heights) > 0 else np.zeros(len(trials))
        else:
            heights = heights - regressor.centre
    duration = trials[regressor.duration] if isinstance(regressor.duration, str) else regressor.duration
    return pd.DataFrame({"onset": trials[regressor.onset], "duration": duration, "modulation": heights}, dtype=float)


def check_regressors(designs: Mapping[str, Design], trials: pd.DataFrame, model_values: Iterable[str]) -> None:
    """A mistyped column or value would otherwise make a regressor empty."""
    numeric = [*trials.select_dtypes("number"), *model_values]
    known = [*trials.columns.drop(["participant_id", "session", "run"], errors="ignore"), *numeric, *_LEVELS]
    for name, regressor in (pair for design in designs.values() for pair in design.regressors.items()):
        for column in [*regressor.columns, *regressor.where]:
            wanted = regressor.where.get(column)
            if column not in known:
                raise UsageError(
                    f"The regressor {name} uses {column}, which the trials lack. {suggestion(column, known)} "
                    "Other columns of the events are added by `keep` under [events]."
                )
            if column not in numeric and (
                column in regressor.columns or (isinstance(wanted, Condition) and not wanted.pattern)
            ):
                raise UsageError(f"The regressor {name} needs numbers, but {column} holds text.")
            if isinstance(wanted, tuple) and (column in _LEVELS or column in trials):
                levels = pd.Series(_LEVELS.get(column) or trials[column].dropna().unique())
                if unknown := [value for value in wanted if not matches(levels, (value,)).any()]:
                    raise UsageError(
                        f"The regressor {name} wants {column} = {unknown[0]}, but it is only ever {listed(levels)}."
                    )
