"""A learner as NumPy functions that advance any array of players by one trial."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import sympy
from scipy.special import softmax

from bids_prl.learners import Equations

Arrays = Sequence[np.ndarray]
Inputs = Mapping[str, np.ndarray]


class Stepper:
    """Parameters and state are sequences of arrays that broadcast together; inputs are arrays by name."""

    def __init__(self, equations: Equations) -> None:
        self._input_names = equations.input_names
        self._value_names = [name for name, _ in equations.values]
        arguments = [equations.parameters, equations.state, equations.inputs]
        self._initial = sympy.lambdify(arguments[:1], list(equations.initial), "numpy")
        self._utilities, self._update, self._values = (
            sympy.lambdify(arguments, list(expressions), "numpy", cse=True)
            for expressions in (equations.utilities, equations.update, dict(equations.values).values())
        )

    def initial(self, parameters: Arrays) -> Arrays:
        return self._initial(parameters)

    def probabilities(self, parameters: Arrays, state: Arrays, inputs: Inputs) -> np.ndarray:
        """Shape (option, ...). Utilities precede the choice, so `inputs` needs the history alone."""
        utilities = self._utilities(parameters, state, [inputs.get(name) for name in self._input_names])
        return softmax(np.stack(np.broadcast_arrays(*utilities)), axis=0)

    def values(self, parameters: Arrays, state: Arrays, inputs: Inputs) -> dict[str, np.ndarray]:
        values = self._values(parameters, state, [inputs[name] for name in self._input_names])
        return dict(zip(self._value_names, values, strict=True))

    def update(self, parameters: Arrays, state: Arrays, inputs: Inputs) -> Arrays:
        return self._update(parameters, state, [inputs[name] for name in self._input_names])


stepper = cache(Stepper)
