"""What defines a learner: its parameters, and pure functions over SymPy symbols."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Literal

import sympy
from sympy import Expr, Symbol

from bids_prl.errors import InvalidValueError

# Entries by name. Each is one expression, or a list with one for each option.
State = Mapping[str, Any]
Names = SimpleNamespace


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

    def __post_init__(self) -> None:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", self.name):
            raise InvalidValueError(f"{self.name!r} cannot name a parameter: use letters, digits and underscores")
        if self.family not in ("beta", "gamma", "normal"):
            raise InvalidValueError(f"the family of {self.name} must be beta, gamma or normal")
        try:
            first, second = map(float, self.prior)
        except (TypeError, ValueError):
            raise InvalidValueError(f"the prior of {self.name} needs two numbers") from None
        if min(second, self.spread, 1 if self.family == "normal" else first) <= 0:
            raise InvalidValueError(f"the {self.family} prior of {self.name} needs positive numbers")
        object.__setattr__(self, "prior", (first, second))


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

    def of_chosen(self, by_option: Sequence[Expr]) -> Expr:
        """The entry of the option that was chosen."""
        return sum(value * chosen for value, chosen in zip(by_option, self.chosen, strict=True))


def chosen_q(p: Names, state: Names, trial: Trial) -> dict[str, Expr]:
    """The trial-wise values of a learner that keeps its expectations in `q`."""
    return {"chosen_value": trial.of_chosen(state.q)}


@dataclass(frozen=True)
class Learner:
    """A model of choice. Options are chosen by a softmax of their utilities.

    Each function gets the parameters and constants as attributes of `p`, and the state as attributes of its second
    argument. `update` returns the entries that change. `values` names trial-wise quantities, among them
    `chosen_value`; like `utilities`, it sees the state before the update.
    """

    name: str
    parameters: Sequence[Parameter]
    initial: Callable[[Names, int], State]
    utilities: Callable[[Names, Names, Trial], Sequence[Expr]]
    update: Callable[[Names, Names, Trial], State]
    values: Callable[[Names, Names, Trial], Mapping[str, Expr]] = chosen_q
    constants: tuple[tuple[str, float], ...] = ()  # numbers that a study may set
    options: int | None = None  # where the model suits just one number of them

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", tuple(self.parameters))
        object.__setattr__(self, "constants", tuple(dict(self.constants).items()))
        if not re.fullmatch("[A-Za-z][A-Za-z0-9]*", self.name):
            raise InvalidValueError(f"{self.name!r} cannot name a learner: file names allow letters and digits only")
        if not self.parameters or len(set(self.parameter_names)) < len(self.parameters):
            raise InvalidValueError(f"{self.name} needs at least one parameter, each with a name of its own")

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def configured(self, priors: Mapping[str, Mapping[str, Any]], constants: Mapping[str, float]) -> "Learner":
        """With other fields for its parameters, and other constants. Names that it lacks are passed over."""
        return replace(
            self,
            parameters=[replace(parameter, **priors.get(parameter.name, {})) for parameter in self.parameters],
            constants=tuple((name, constants.get(name, value)) for name, value in self.constants),
        )
