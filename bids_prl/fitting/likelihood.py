"""A learner's compiled likelihood, bound to a cohort's choices."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bids_prl.behavior.choices import Choices
from bids_prl.codegen.kernel import LANES, VECTOR, kernel_of, marks_and_numbers
from bids_prl.fitting.inputs import inputs_of, require_applicable
from bids_prl.learners import Equations, Learner, write_out
from bids_prl.runtime.jit import compiled


class Blocks(NamedTuple):
    """Sequences side by side, LANES to a block, in the layout that kernels read."""

    marks: np.ndarray  # (trial of a block, input * lane), of 0 and 1; the last says whether the trial is scored
    numbers: np.ndarray  # the same, for the other inputs
    first_trial: np.ndarray  # (block + 1,)
    units: np.ndarray  # of each lane in use, block after block


class Likelihood:
    """Parameters are on the natural scale, with shape (unit, parameter). `scored` picks the trials that count."""

    def __init__(self, learner: Learner, choices: Choices, scored: np.ndarray | None = None) -> None:
        require_applicable(learner, choices)
        self.learner, self.choices, self.equations = learner, choices, write_out(learner, choices.form)
        inputs, (marks, numbers) = inputs_of(learner, choices), marks_and_numbers(self.equations)
        self._marks = np.array([*(inputs[name] for name in marks), choices.free & (scored is None or scored)], np.int8)
        self._numbers = np.array([inputs[name] for name in numbers], float).reshape(len(numbers), len(choices.rows))
        self._generated, self._units = kernel_of(self.equations), np.arange(len(choices.units))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("kernel", "blocks")}

    @cached_property
    def kernel(self) -> ModuleType:
        return self._generated.load()

    @cached_property
    def blocks(self) -> Blocks:
        """Sequences of like length share a block."""
        choices, counts = self.choices, np.bincount(self.choices.unit)
        units = np.arange(len(self._units)).repeat(counts[self._units])
        within = np.arange(len(units)) - (counts[self._units].cumsum() - counts[self._units])[units]
        sequences = np.argsort(choices.unit, kind="stable")[(counts.cumsum() - counts)[self._units[units]] + within]
        order = np.argsort(-choices.lengths[sequences], kind="stable")
        lanes = np.pad(order, (0, -len(order) % LANES), mode="edge").reshape(-1, LANES)
        starts, lengths = choices.starts[sequences[lanes]], choices.lengths[sequences[lanes]]
        marks, numbers, first_trial = _side_by_side(self._marks, self._numbers, starts, lengths, len(order))
        return Blocks(marks, numbers, first_trial, units[np.pad(order, (0, -len(order) % VECTOR), mode="edge")])

    def of_units(self, units: np.ndarray) -> "Likelihood":
        """With these in place of all. One may stand several times."""
        some = copy(self)
        some._units, some.kernel = units, self.kernel
        return some

    def __call__(self, parameters: np.ndarray) -> np.ndarray:
        """Each unit's log likelihood. Parameters may have leading axes."""
        return self._run(self.kernel.log_likelihood, parameters)[..., 0]

    def with_gradient(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = self._run(self.kernel.log_likelihood_and_gradient, parameters)
        return result[..., 0], result[..., 1:]

    def _run(self, function: Callable[[np.ndarray, Blocks], np.ndarray], parameters: np.ndarray) -> np.ndarray:
        if parameters.shape[-2:] != (shape := (len(self._units), len(self.learner.parameters))):
            raise ValueError(f"Expected parameters of shape {shape}, got {parameters.shape}.")  # kernels do not check
        draws = np.ascontiguousarray(parameters, float).reshape(-1, *shape)
        return function(draws, self.blocks).reshape(*parameters.shape[:-1], -1)


def compile_gradient(equations: Equations) -> None:
    """Into the cache, for which no data are needed."""
    no_blocks = Blocks(np.empty((0, 0), np.int8), np.empty((0, 0)), np.zeros(1, np.int64), np.empty(0, np.int64))
    kernel_of(equations).load().log_likelihood_and_gradient(np.empty((0, 0, 0)), no_blocks)


@compiled
def _side_by_side(
    marks: np.ndarray, numbers: np.ndarray, starts: np.ndarray, lengths: np.ndarray, sequences: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A short sequence repeats, unscored, so that its state stays in range. So do the lanes beyond the `sequences`."""
    first_trial = np.zeros(len(starts) + 1, np.int64)
    for block in range(len(starts)):
        first_trial[block + 1] = first_trial[block] + lengths[block, 0]
    packed_marks = np.empty((first_trial[-1], len(marks) * LANES), np.int8)
    packed_numbers = np.empty((first_trial[-1], len(numbers) * LANES))
    for block in range(len(starts)):
        for lane in range(LANES):
            length = lengths[block, lane]
            for t in range(lengths[block, 0]):
                row, trial = first_trial[block] + t, starts[block, lane] + (t if t < length else t % length)
                for k in range(len(marks)):
                    packed_marks[row, k * LANES + lane] = marks[k, trial]
                for k in range(len(numbers)):
                    packed_numbers[row, k * LANES + lane] = numbers[k, trial]
                if t >= length or block * LANES + lane >= sequences:
                    packed_marks[row, lane - LANES] = 0
    return packed_marks, packed_numbers, first_trial
