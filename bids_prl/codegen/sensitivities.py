"""Forward derivatives: d(state)/d(parameter) carried along with the state, so that a gradient takes one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, Symbol

from bids_prl.learners import Equations


@dataclass(frozen=True)
class Recurrence:
    """What one trial computes."""

    initial: dict[Symbol, Expr]
    update: dict[Symbol, Expr]
    slopes: list[dict[str, Expr]]  # by parameter, those of the response's arguments that are not zero


def differentiate(equations: Equations, arguments: Mapping[str, Expr], parameters: Sequence[Symbol]) -> Recurrence:
    """The recurrence, extended by its derivatives with respect to `parameters`."""
    initial = dict(zip(equations.state, equations.initial, strict=True))
    update = dict(zip(equations.state, equations.update, strict=True))
    slopes = []
    for parameter in parameters:
        carried = {s: Symbol(f"d_{s}_{parameter}", real=True) for s in _reached_states(equations, parameter)}
        for state, derivative in carried.items():
            initial[derivative] = initial[state].diff(parameter)
            update[derivative] = _total_derivative(update[state], parameter, carried)
        own = {name: sympy.factor_terms(_total_derivative(x, parameter, carried)) for name, x in arguments.items()}
        slopes.append({name: slope for name, slope in own.items() if slope != 0})
    return Recurrence(initial, update, slopes)


def _total_derivative(expression: Expr, parameter: Symbol, carried: dict[Symbol, Symbol]) -> Expr:
    return expression.diff(parameter) + sum(expression.diff(state) * slope for state, slope in carried.items())


def _reached_states(equations: Equations, parameter: Symbol) -> list[Symbol]:
    """The states that depend on a parameter, directly or through other states."""
    reached = {parameter}
    for _ in equations.state:
        reached |= {
            state
            for state, initial, update in zip(equations.state, equations.initial, equations.update, strict=True)
            if reached & (initial.free_symbols | update.free_symbols)
        }
    return [state for state in equations.state if state in reached]
