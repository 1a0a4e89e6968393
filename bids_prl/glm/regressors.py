"""Regressors as data: an onset, a duration, a trial filter and a modulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Regressor:
    """Strings name columns of the trial table. Trials that lack one of the values are left out."""

    onset: str = "onset"
    duration: float | str = 0.0
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    modulator: str | None = None
    centre: bool = True

    @property
    def columns(self) -> list[str]:
        return [column for column in (self.onset, self.duration, self.modulator) if isinstance(column, str)]


@dataclass(frozen=True)
class Design:
    regressors: Mapping[str, Regressor]
    contrasts: Mapping[str, Mapping[str, float]]  # weights by regressor


def events_of(regressor: Regressor, trials: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
    """The onset, duration and modulation of the events between two times, centred over just those."""
    trials = trials.reindex(columns=list({*regressor.columns, *regressor.where})).dropna(subset=regressor.columns)
    keep = trials[regressor.onset].between(start, end)
    for column, values in regressor.where.items():
        keep &= trials[column].isin(values)
    trials = trials[keep]
    heights = trials[regressor.modulator].to_numpy(float) if regressor.modulator else np.ones(len(trials))
    if regressor.modulator and regressor.centre and len(trials):
        heights = heights - heights.mean() if np.ptp(heights) > 0 else np.zeros(len(trials))
    duration = trials[regressor.duration] if isinstance(regressor.duration, str) else regressor.duration
    return pd.DataFrame({"onset": trials[regressor.onset], "duration": duration, "modulation": heights}, dtype=float)
