"""Forward derivatives: d(state)/d(parameter) carried along with the state, so that a gradient takes one pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, Symbol

from bids_prl.learners import Equations


@dataclass(frozen=True)
class Recurrence:
    """What one trial computes. A logit is an option's utility less that of option 0."""

    initial: dict[Symbol, Expr]
    update: dict[Symbol, Expr]
    logits: list[Expr]
    slopes: list[list[Expr]]  # d(logit)/d(parameter), by parameter and then logit


def differentiate(equations: Equations, parameters: Sequence[Symbol]) -> Recurrence:
    """The recurrence, extended by its derivatives with respect to `parameters`."""
    initial = dict(zip(equations.state, equations.initial, strict=True))
    update = dict(zip(equations.state, equations.update, strict=True))
    first, *others = equations.utilities
    logits = [sympy.collect(utility - first, equations.parameters) for utility in others]
    slopes = []
    for parameter in parameters:
        carried = {s: Symbol(f"d_{s}_{parameter}", real=True) for s in _reached_states(equations, parameter)}
        for state, derivative in carried.items():
            initial[derivative] = initial[state].diff(parameter)
            update[derivative] = _total_derivative(update[state], parameter, carried)
        slopes.append([sympy.factor_terms(_total_derivative(logit, parameter, carried)) for logit in logits])
    return Recurrence(initial, update, logits, slopes)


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
