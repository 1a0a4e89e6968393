"""A learner as NumPy functions that advance any array of players by one trial."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import sympy
from scipy.special import softmax

from bids_prl.learners import Equations

Arrays = Sequence[np.ndarray]
Inputs = Mapping[str, np.ndarray]

_SERIES_TERMS = 16  # the rest of the series has a standard deviation under 0.2% of the mean time without drift


@dataclass(frozen=True)
class Policy:
    """How players would respond on one trial. The first two have shape (option, ...)."""

    utilities: np.ndarray
    offered: np.ndarray | None  # None for all
    lapse: np.ndarray
    boundary: np.ndarray | None = None
    non_decision: np.ndarray | None = None

    @property
    def probabilities(self) -> np.ndarray:
        """From the middle, a diffusion ends at a bound as a softmax of boundary times utility would."""
        meant = softmax(self._logits(-np.inf), axis=0)
        at_random = 1 / len(meant) if self.offered is None else self.offered / self.offered.sum(axis=0)
        return meant + self.lapse * (at_random - meant) if np.any(self.lapse) else meant

    def choose(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """The options and, for a diffusion, the response times."""
        shape = self.utilities.shape[1:]
        if self.boundary is None or self.non_decision is None:
            return _draw(self.probabilities, rng), None
        logits = self._logits(np.nan)
        decision = self.boundary**2 * _polya_gamma(np.nanmax(logits, axis=0) - np.nanmin(logits, axis=0), rng)
        stray = rng.random(shape) < self.lapse
        options = _draw(Policy(self.utilities, self.offered, stray, self.boundary).probabilities, rng)
        return options, np.where(stray, np.abs(rng.standard_t(3, shape)) / np.sqrt(12), self.non_decision + decision)

    def _logits(self, not_offered: float) -> np.ndarray:
        logits = self.utilities if self.boundary is None else self.boundary * self.utilities
        return logits if self.offered is None else np.where(self.offered, logits, not_offered)


class Stepper:
    """Parameters and state are sequences of arrays that broadcast together; inputs are arrays by name."""

    def __init__(self, equations: Equations) -> None:
        def function(expressions: Iterable[sympy.Expr], state: Sequence[sympy.Symbol] = equations.state) -> Callable:
            modules = [{"IsPositive": lambda x: 1.0 * (x > 0)}, "numpy"]
            return sympy.lambdify([equations.parameters, state, equations.inputs], list(expressions), modules, cse=True)

        self._equations, self._input_names = equations, equations.input_names
        self._initial, self._update = function(equations.initial, ()), function(equations.update)
        self._values = function(dict(equations.values).values())
        self._policy = function(
            [*equations.utilities, *equations.offered, equations.lapse, *(equations.diffusion or ())]
        )

    def initial(self, parameters: Arrays, inputs: Inputs) -> Arrays:
        return self._initial(parameters, (), self._known(inputs))

    def policy(self, parameters: Arrays, state: Arrays, inputs: Inputs) -> Policy:
        """It precedes the choice, so `inputs` needs neither that nor the outcome."""
        options, results = self._equations.form.options, self._policy(parameters, state, self._known(inputs))
        *utilities, _ = np.broadcast_arrays(*results[:options], parameters[0])
        offered = None
        if self._equations.form.offered != "all":
            offered = np.stack(np.broadcast_arrays(*results[options : 2 * options], parameters[0])[:-1]) > 0
        return Policy(np.stack(utilities), offered, *results[2 * options :])

    def values(self, parameters: Arrays, state: Arrays, inputs: Inputs) -> dict[str, np.ndarray]:
        """NaN where a trial has no feedback, or no other option, and a value needs that."""
        with np.errstate(invalid="ignore", divide="ignore"):
            results = self._values(parameters, state, self._known(inputs))
        values = dict(zip(dict(self._equations.values), results, strict=True))
        for name in self._equations.of_feedback if self._equations.form.silent else ():
            values[name] = np.where(inputs["feedback"], values[name], np.nan)
        return values

    def update(self, parameters: Arrays, state: Arrays, inputs: Inputs) -> Arrays:
        return self._update(parameters, state, self._known(inputs))

    def _known(self, inputs: Inputs) -> list[np.ndarray | None]:
        return [inputs.get(name) for name in self._input_names]


stepper = cache(Stepper)


def _draw(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(probabilities.shape[1:]) > probabilities.cumsum(axis=0)[:-1]).sum(axis=0)


def _polya_gamma(tilt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """PG(1, tilt): the time that a diffusion takes to leave a unit interval from its middle (Polson et al. 2013)."""
    tilt = np.maximum(tilt, 1e-6)
    time = np.tanh(tilt / 2) / (2 * tilt)
    for k in range(_SERIES_TERMS):
        time += (rng.standard_exponential(tilt.shape) - 1) / (2 * (np.pi * (k + 0.5)) ** 2 + tilt**2 / 2)
    return time
