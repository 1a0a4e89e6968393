"""The trial table, recoded as the sequences that learners see.

A trial table has one row a trial, in order of time within each person, and the columns `participant_id`, `choice` and
`outcome` (1 or 0; both missing on a miss). It may have `session`, `run`, `context` and `side`.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bids_prl.behavior.history import NONE, history_inputs, response_inputs
from bids_prl.errors import DataError, listed

MODEL_VALUES = ("chosen_value", "prediction_error", "choice_probability", "stay_probability")  # that every fit adds

Reset = Literal["run", "session"]


@dataclass(frozen=True)
class Choices:
    """Answered trials, sequence after sequence. A sequence is one context between two resets of the state.

    A miss adds no likelihood and no update, so it is simply absent, and history reaches across it.
    """

    units: pd.DataFrame  # who has parameters of their own: participant_id and, if fitted apart, session
    options: int
    unit: np.ndarray  # (sequence,) row of `units`
    lengths: np.ndarray  # (sequence,)
    rows: np.ndarray  # (answered trial,) position in the trial table
    inputs: dict[str, np.ndarray]  # (answered trial,) for each trial symbol that the table can supply

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def of_unit(self, unit: int) -> "Choices":
        own = self.unit == unit
        trials = own.repeat(self.lengths)
        inputs = {name: values[trials] for name, values in self.inputs.items()}
        return Choices(
            self.units[unit : unit + 1], self.options, 0 * self.unit[own], self.lengths[own], self.rows[trials], inputs
        )


def group_numbers(trials: pd.DataFrame, *columns: str) -> np.ndarray:
    """Number the combinations of those of the columns that the table has, in order of appearance."""
    present = [column for column in columns if column in trials]
    if not present:
        return np.zeros(len(trials), int)
    return trials.groupby(present, sort=False, dropna=False).ngroup().to_numpy()


def previous(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's predecessor in its group, or NONE."""
    return pd.Series(values).groupby(groups).shift(fill_value=NONE).to_numpy()


def encode_choices(trials: pd.DataFrame, reset: Reset = "run", by_session: bool = False) -> Choices:
    rows = np.flatnonzero(trials["choice"].notna())
    answered = trials.iloc[rows]
    if answered.empty or not answered["outcome"].isin([0, 1]).all():
        raise DataError("The trial table needs answered trials, each with an outcome of 1 (win) or 0 (loss).")
    stretch_columns = ["participant_id", "session", *(["run"] if reset == "run" else [])]
    sequence = group_numbers(answered, *stretch_columns, "context")
    option, options = _number_options(answered, sequence)

    sides, side_names = pd.factorize(answered.get("side", pd.Series(None, answered.index)))
    history = history_inputs(
        last_option=previous(option, sequence),
        last_side=previous(sides, group_numbers(answered, *stretch_columns)),
        side_of_first=np.where(sides == NONE, NONE, sides ^ option),
        options=options,
    )
    # Where each option keeps its side, side and stimulus stickiness are one and the same thing.
    if options == 2 and (len(side_names) != 2 or np.array_equal(history["same_side_0"], history["same_stimulus_0"])):
        del history["same_side_0"], history["same_side_1"]
    inputs = history | response_inputs(option, answered["outcome"].to_numpy(float), options)

    unit_columns = [c for c in ("participant_id", "session")[: 1 + by_session] if c in answered]
    order = np.argsort(sequence, kind="stable")
    _, first_rows, lengths = np.unique(sequence, return_index=True, return_counts=True)
    return Choices(
        units=answered[unit_columns].drop_duplicates(ignore_index=True),
        options=options,
        unit=group_numbers(answered, *unit_columns)[first_rows],
        lengths=lengths,
        rows=rows[order],
        inputs={name: values[order] for name, values in inputs.items()},
    )


def count_options(trials: pd.DataFrame) -> int:
    """The most that any one run and context shows."""
    return max(
        2,
        trials["choice"].groupby(group_numbers(trials, "participant_id", "session", "run", "context")).nunique().max(),
    )


def _number_options(answered: pd.DataFrame, sequence: np.ndarray) -> tuple[np.ndarray, int]:
    """Options are counted within sequences, as stimuli may differ between people, runs and contexts."""
    labels = pd.Series(pd.factorize(answered["choice"], sort=True)[0])
    context = group_numbers(answered, "context")
    offered = labels.groupby(sequence).transform("nunique").groupby(context).max().clip(lower=2)
    options = int(offered.max())
    if offered.nunique() > 1:
        counts = offered.set_axis(answered["context"].unique())
        raise DataError(
            f"Contexts offer different numbers of options ({listed(f'{c}: {n}' for c, n in counts.items())}), and a "
            "learner has one number. Check the choice column, or keep one kind of context with `rows` under [events]."
        )
    same_everywhere = labels.groupby(context).transform("nunique") <= options
    rank = labels.groupby(context).rank("dense").where(same_everywhere, labels.groupby(sequence).rank("dense"))
    return rank.to_numpy(int) - 1, options
