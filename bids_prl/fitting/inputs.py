"""The numbers that a learner's equations read from trials, and what to do where the trials lack some."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import Choices
from bids_prl.config.events import kept_as
from bids_prl.config.values import canonical, each_value, matches
from bids_prl.errors import DataError
from bids_prl.learners import Learner, write_out
from bids_prl.learners.equations import level_symbol
from bids_prl.learners.trial import COLUMN

# By how an input's name begins: what a model needs, and where to say it.
_NEEDS = {
    "same_side": "two options that change places, and a `side` column with the two sides. Name that column",
    "go": "two options called go and something else, or 1 (go) and 0. Translate the choices with `map`",
    "reward": "graded rewards, which tell a gain from a loss that was avoided. Name their column as `reward`",
    "response_time": "response times, in seconds. Name their column as `response_time`",
}


def levels_in(trials: Mapping[str, Any], column: str) -> pd.Series:
    """Each trial's level, as text. A run's is its own label, so that people share them."""
    cells = pd.Series(trials[kept_as(column)])
    return each_value(cells, lambda cell: canonical(str(cell).rpartition("run-")[2] if column == "run" else str(cell)))


def columns_read(learner: Learner, names: list[str]) -> list[str]:
    """The further columns of the trial table behind a learner's inputs, by their `names`."""
    numbers = [name.removeprefix(COLUMN) for name in names if name.startswith(COLUMN)]
    return list(dict.fromkeys(map(kept_as, [*numbers, *(split.column for split in learner.splits)])))


def column_inputs(learner: Learner, names: list[str], trials: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The inputs that come from further columns."""
    inputs = {
        name: np.asarray(trials[kept_as(name[len(COLUMN) :])], float) for name in names if name.startswith(COLUMN)
    }
    for split in learner.splits:
        levels = levels_in(trials, split.column).astype("str")
        for name, level in zip(split.names, split.levels, strict=True):
            inputs[level_symbol(name).name] = matches(levels, (level,)).to_numpy(np.int8)
    return inputs


def inputs_of(learner: Learner, choices: Choices) -> dict[str, np.ndarray]:
    """All that the trials give a learner, by the names of its symbols."""
    return choices.inputs | column_inputs(learner, write_out(learner, choices.form).input_names, choices.columns)


def is_applicable(learner: Learner, choices: Choices) -> bool:
    return _unmet_need(learner, choices) is None


def require_applicable(learner: Learner, choices: Choices) -> None:
    if need := _unmet_need(learner, choices):
        raise DataError(f"The model {learner.name} {need}, or leave the model out of `models` under [fit].")


def _unmet_need(learner: Learner, choices: Choices) -> str | None:
    if learner.options not in (None, choices.options):
        return f"is for {learner.options} options, and these trials have {choices.options}. Check the choice column"
    if learner.observation.timed and not choices.form.binary:
        return "is for choices between two options. Where pairs change, name them as `offered` under [events]"
    for name in [*write_out(learner, choices.form).input_names, *(["reward"] if learner.graded else [])]:
        if name.startswith(COLUMN):
            cells = choices.columns.get(kept_as(column := name.removeprefix(COLUMN)))
            if column in ("choice", "response_time") or not _are_numbers(cells):
                return f"reads trial.{column}, which is no input. List that column as `inputs` under [events]"
        need = next((text for start, text in _NEEDS.items() if name.startswith(start)), None)
        if need and (name not in choices.inputs or (name == "response_time" and not choices.inputs[name].any())):
            return f"needs {need} under [events]"
    return None


def _are_numbers(cells: pd.Series | None) -> bool:
    return cells is not None and pd.api.types.is_numeric_dtype(cells) and bool(cells.notna().all())
