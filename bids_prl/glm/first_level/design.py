"""A run's design matrix, built with nilearn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

MIN_DOF = 10

_OVERSAMPLING = 50
_EARLIEST = -24.0  # seconds before the first volume at which an event still counts


@dataclass(frozen=True)
class Timing:
    """Onsets count from the first stored volume, whatever is discarded."""

    repetition_time: float
    volumes: int
    start_time: float | None = None  # when within a volume its data were sampled; the middle by default
    discarded: int = 0

    @property
    def frame_times(self) -> np.ndarray:
        start = self.repetition_time / 2 if self.start_time is None else self.start_time
        return start + self.repetition_time * np.arange(self.discarded, self.volumes)

    @property
    def window(self) -> tuple[float, float]:
        """The times of the events that the kept volumes can show."""
        return self.frame_times[0] + _EARLIEST, self.frame_times[-1]


@dataclass(frozen=True)
class Basis:
    """The fields are explained beside the options of the same names in `study.FirstLevelOptions`."""

    hrf: Literal["spm", "glover"] = "spm"
    derivative: bool = False
    drift: Literal["cosine", "polynomial", "none"] = "cosine"
    high_pass: float = 128.0
    drift_order: int = 5

    def drift_columns(self, timing: Timing) -> int:
        """With the constant."""
        cosines = int(2 * len(timing.frame_times) * timing.repetition_time / self.high_pass)
        return 1 + {"cosine": cosines, "polynomial": self.drift_order, "none": 0}[self.drift]


def design_matrix(
    events: Mapping[str, pd.DataFrame], timing: Timing, confounds: pd.DataFrame | None = None, basis: Basis = Basis()
) -> pd.DataFrame:
    """One row a kept volume. `confounds` has one row a stored volume.

    An event without duration has the area of one that lasts a second, so its effect does not depend on the TR.
    Regressors that have no events, or only zero heights, get no column.
    """
    from nilearn.glm.first_level import make_first_level_design_matrix  # slow to import

    times, columns = timing.frame_times, task_columns(events, timing, basis)
    if confounds is not None:
        columns |= {name: values.to_numpy(float)[timing.discarded :] for name, values in confounds.items()}
    drift = make_first_level_design_matrix(
        times,
        drift_model=None if basis.drift == "none" else basis.drift,
        high_pass=1 / basis.high_pass,
        drift_order=basis.drift_order,
    )
    drift /= drift.abs().max()  # polynomials of high order come out tiny
    design = pd.DataFrame(columns, index=times)
    return pd.concat([design, _beyond(drift, design.filter(regex=r"^cosine_?\d+$"))], axis=1)


def task_columns(events: Mapping[str, pd.DataFrame], timing: Timing, basis: Basis) -> dict[str, np.ndarray]:
    from nilearn.glm.first_level import compute_regressor

    hrf = f"{basis.hrf} + derivative" if basis.derivative else basis.hrf
    times = timing.frame_times
    step = timing.repetition_time / _OVERSAMPLING
    columns: dict[str, np.ndarray] = {}
    for name, table in events.items():
        heights = table["modulation"].where(table["duration"] > 0, table["modulation"] / step)
        if heights.any():
            condition = (table["onset"].to_numpy(), table["duration"].to_numpy(), heights.to_numpy())
            matrix, names = compute_regressor(condition, hrf, times, name, _OVERSAMPLING, min_onset=_EARLIEST)
            columns |= dict(zip(names, matrix.T, strict=True))
    return columns


def _beyond(drift: pd.DataFrame, cosines: pd.DataFrame) -> pd.DataFrame:
    """The drifts that fMRIPrep's cosines do not already hold. Its table rounds them, so no test of rank would tell."""
    if cosines.empty:
        return drift
    left = drift - cosines.to_numpy() @ np.linalg.lstsq(cosines, drift)[0]
    return drift.loc[:, left.abs().max() > 1e-3]
