"""What defines a learner: its parameters, and four pure functions over SymPy symbols."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Literal

import sympy
from sympy import Expr, Symbol

State = Sequence[Expr]


@dataclass(frozen=True)
class Parameter:
    """A free parameter, with the prior of its cell means on the natural scale.

    The family sets the range and the link on which people vary: `beta` (a, b) is logit, `gamma` (shape, rate) is log
    and `normal` (mean, sd) is identity. People's standard deviation on that scale is half-normal(`spread`).
    """

    name: str
    family: Literal["beta", "gamma", "normal"]
    prior: tuple[float, float]
    spread: float = 1.0


@dataclass(frozen=True)
class Trial:
    """One trial, as symbols that are 0 or 1. The sequences have one entry for each option."""

    chosen: Sequence[Symbol]
    outcome: Symbol
    same_stimulus: Sequence[Symbol]
    same_side: Sequence[Symbol]

    @classmethod
    def with_options(cls, options: int) -> "Trial":
        def each(name: str) -> Sequence[Symbol]:
            return sympy.symbols(f"{name}_:{options}", real=True)

        return cls(each("chosen"), Symbol("outcome", real=True), each("same_stimulus"), each("same_side"))


@dataclass(frozen=True)
class Learner:
    """A model of choice. Options are chosen by a softmax of their utilities.

    Each function takes the parameters as attributes of its first argument. `values` names trial-wise quantities,
    among them `chosen_value` and `prediction_error`; like `utilities` it sees the state before the update.
    """

    name: str
    parameters: tuple[Parameter, ...]
    initial: Callable[[SimpleNamespace, int], State]
    utilities: Callable[[SimpleNamespace, State, Trial], Sequence[Expr]]
    update: Callable[[SimpleNamespace, State, Trial], State]
    values: Callable[[SimpleNamespace, State, Trial], Mapping[str, Expr]]

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]


@dataclass(frozen=True)
class Equations:
    """A learner written out for a number of options. Everything that runs is derived from this."""

    parameters: tuple[Symbol, ...]
    state: tuple[Symbol, ...]
    inputs: tuple[Symbol, ...]  # the trial symbols in use
    chosen: tuple[Symbol, ...]
    initial: tuple[Expr, ...]
    utilities: tuple[Expr, ...]
    update: tuple[Expr, ...]
    values: tuple[tuple[str, Expr], ...]

    @property
    def input_names(self) -> list[str]:
        return [symbol.name for symbol in self.inputs]


@cache
def write_out(learner: Learner, options: int) -> Equations:
    # The prefix keeps a parameter's name apart from the other names in generated code.
    symbols = {name: Symbol(f"p_{name}", real=True) for name in learner.parameter_names}
    p, trial = SimpleNamespace(**symbols), Trial.with_options(options)
    initial = sympy.Tuple(*learner.initial(p, options))
    state = sympy.symbols(f"state_:{len(initial)}", real=True)
    utilities = sympy.Tuple(*learner.utilities(p, state, trial))
    update = sympy.Tuple(*learner.update(p, state, trial))
    values = {name: sympy.sympify(value, strict=True) for name, value in learner.values(p, state, trial).items()}
    used = sympy.Tuple(*trial.chosen, *utilities, *update, *values.values()).free_symbols
    return Equations(
        parameters=tuple(symbols.values()),
        state=state,
        inputs=tuple(sorted(used - {*symbols.values(), *state}, key=str)),
        chosen=tuple(trial.chosen),
        initial=tuple(initial),
        utilities=tuple(utilities),
        update=tuple(update),
        values=tuple(values.items()),
    )
