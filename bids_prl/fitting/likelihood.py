"""A learner's compiled likelihood, bound to a cohort's choices."""

from typing import NamedTuple

import numpy as np

from bids_prl.behavior.choices import Choices
from bids_prl.codegen import vector_math
from bids_prl.codegen.cache import load_module
from bids_prl.codegen.kernel import LANES, kernel_source
from bids_prl.errors import DataError
from bids_prl.learners import Learner, write_out


class Blocks(NamedTuple):
    """Sequences side by side, LANES to a block, in the layout that kernels read."""

    inputs: np.ndarray  # (trial of a block, input * lane); the last input says whether the trial is scored
    first_trial: np.ndarray  # (block + 1,)
    units: np.ndarray  # (block, lane)


def is_applicable(learner: Learner, choices: Choices) -> bool:
    suits = learner.options in (None, choices.options)
    return suits and set(write_out(learner, choices.options).input_names) <= set(choices.inputs)


def require_applicable(learner: Learner, choices: Choices) -> None:
    if learner.options not in (None, choices.options):
        raise DataError(
            f"The model {learner.name} is for {learner.options} options, and these trials have {choices.options}. "
            "Check the choice column, or leave the model out of `models` under [fit]."
        )
    if not is_applicable(learner, choices):
        raise DataError(
            f"The model {learner.name} needs two options that change places, and a `side` column with the two sides. "
            "Name that column under [events], or leave the model out of `models` under [fit]."
        )


class Likelihood:
    """Parameters are on the natural scale, with shape (unit, parameter). `scored` picks the trials that count."""

    def __init__(self, learner: Learner, choices: Choices, scored: np.ndarray | None = None) -> None:
        require_applicable(learner, choices)
        equations = write_out(learner, choices.options)
        self.learner, self.choices = learner, choices
        self.blocks = _pack(choices, equations.input_names, scored)
        self.kernel = load_module(learner.name, kernel_source(equations), [vector_math.__file__])
        self._shape = (len(choices.units), len(learner.parameters))

    def __call__(self, parameters: np.ndarray) -> np.ndarray:
        """Each unit's log likelihood. Parameters may have leading axes."""
        draws = self._checked(parameters).reshape(-1, *self._shape)
        return self.kernel.log_likelihoods(draws, self.blocks).reshape(parameters.shape[:-1])

    def with_gradient(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = self.kernel.log_likelihood_and_gradient(self._checked(parameters), self.blocks)
        return result[:, 0], result[:, 1:]

    def _checked(self, parameters: np.ndarray) -> np.ndarray:
        if parameters.shape[-2:] != self._shape:  # kernels do not check bounds
            raise ValueError(f"Expected parameters of shape {self._shape}, got {parameters.shape}.")
        return np.ascontiguousarray(parameters, float)


def _pack(choices: Choices, input_names: list[str], scored: np.ndarray | None) -> Blocks:
    """Sequences of like length share a block. A short one repeats, unscored, so its state stays in range."""
    by_length = np.argsort(-choices.lengths, kind="stable")
    sequences = np.pad(by_length, (0, -len(by_length) % LANES), mode="edge").reshape(-1, LANES)
    lengths, starts = choices.lengths[sequences], choices.starts[sequences]
    trials = np.concatenate([s + np.arange(n[0])[:, None] % n for s, n in zip(starts, lengths, strict=True)])
    first_trial = np.concatenate([[0], np.cumsum(lengths[:, 0])])
    lengths.flat[len(by_length) :] = 0
    counts = np.concatenate([np.arange(n[0])[:, None] < n for n in lengths]) & (scored is None or scored[trials])
    inputs = np.hstack([*(choices.inputs[name][trials] for name in input_names), counts], dtype=np.int8)
    return Blocks(inputs, first_trial, choices.unit[sequences])
