"""A learner's compiled likelihood, bound to a cohort's choices."""

from typing import NamedTuple

import numpy as np

from bids_prl.behavior.choices import Choices
from bids_prl.codegen.cache import load_module
from bids_prl.codegen.kernel import CALLEES, LANES, kernel_source, marks_and_numbers
from bids_prl.fitting.inputs import inputs_of, require_applicable
from bids_prl.learners import Learner, write_out


class Blocks(NamedTuple):
    """Sequences side by side, LANES to a block, in the layout that kernels read."""

    marks: np.ndarray  # (trial of a block, input * lane), of 0 and 1; the last says whether the trial is scored
    numbers: np.ndarray  # the same, for the other inputs
    first_trial: np.ndarray  # (block + 1,)
    units: np.ndarray  # (block, lane)


class Likelihood:
    """Parameters are on the natural scale, with shape (unit, parameter). `scored` picks the trials that count."""

    def __init__(self, learner: Learner, choices: Choices, scored: np.ndarray | None = None) -> None:
        require_applicable(learner, choices)
        self.learner, self.choices, self.equations = learner, choices, write_out(learner, choices.form)
        inputs = inputs_of(learner, choices)
        marks, numbers = ([inputs[name] for name in names] for names in marks_and_numbers(self.equations))
        self.blocks = _pack(choices, marks, numbers, choices.free & (scored is None or scored))
        self.kernel = load_module(learner.name, kernel_source(self.equations), CALLEES)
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


def _pack(choices: Choices, marks: list[np.ndarray], numbers: list[np.ndarray], scored: np.ndarray) -> Blocks:
    """Sequences of like length share a block. A short one repeats, unscored, so its state stays in range."""
    by_length = np.argsort(-choices.lengths, kind="stable")
    sequences = np.pad(by_length, (0, -len(by_length) % LANES), mode="edge").reshape(-1, LANES)
    lengths, starts = choices.lengths[sequences], choices.starts[sequences]
    trials = np.concatenate([s + np.arange(n[0])[:, None] % n for s, n in zip(starts, lengths, strict=True)])
    first_trial = np.concatenate([[0], np.cumsum(lengths[:, 0])])
    lengths.flat[len(by_length) :] = 0
    counts = np.concatenate([np.arange(n[0])[:, None] < n for n in lengths]) & scored[trials]
    return Blocks(
        np.hstack([*(values[trials] for values in marks), counts], dtype=np.int8),
        np.hstack([*(values[trials] for values in numbers), counts[:, :0]], dtype=float),
        first_trial,
        choices.unit[sequences],
    )
