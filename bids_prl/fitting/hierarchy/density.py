"""The hierarchy's priors and links, compiled.

The population's parameters are a matrix with one column a parameter. Its rows are cell means on the link scale,
covariate slopes, and one log sd for each level and group. A unit's effect is its cell's mean, plus its covariates'
part, plus sd * u for its person and, with two levels, for its session. Every u is standard normal under the prior.
"""

import math
from typing import NamedTuple

import numpy as np

from bids_prl.codegen.vector_math import exp
from bids_prl.runtime.jit import compiled

BETA, GAMMA, NORMAL = range(3)
LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Terms(NamedTuple):
    cells: int
    groups: int  # with standard deviations of their own
    slots: int  # the most sessions of one person, or 0 with one level
    clipped: bool  # people vary on the natural scale, and are clipped to its bounds
    design: np.ndarray  # (unit, coefficient)
    person: np.ndarray  # (unit,)
    slot: np.ndarray  # (unit,) which of their sessions it is
    group: np.ndarray  # (person,)
    family: np.ndarray  # (parameter,)
    prior: np.ndarray  # (parameter, 4): the family's two numbers, its log normaliser, and the scale of the sd


@compiled(cache=False)  # a constant family gives it a second signature
def inverse_link(family: int, x: float) -> tuple[float, float]:
    """The natural value and its slope."""
    if family == BETA:
        value = 1 / (1 + exp(-x))
        return value, value * (1 - value)
    if family == GAMMA:
        value = exp(min(x, 200.0))  # far outside any prior, and safe to multiply
        return value, value
    return x, 1.0


@compiled
def to_natural(effects: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Parameters for the likelihood, and their slopes, from effects of shape (unit, parameter)."""
    values, slopes = np.empty(effects.shape), np.empty(effects.shape)
    for p, family in enumerate(terms.family):
        low, high = -math.inf if family == NORMAL else 0.0, 1.0 if family == BETA else math.inf
        for unit in range(len(effects)):
            effect = effects[unit, p]
            if terms.clipped:
                values[unit, p], slopes[unit, p] = min(max(effect, low), high), low < effect < high
            else:
                values[unit, p], slopes[unit, p] = inverse_link(family, effect)
    return values, slopes


@compiled
def population_prior(point: np.ndarray, terms: Terms, gradient: np.ndarray) -> np.ndarray:
    """The log prior of each of the population's rows, Jacobians included. Adds to `gradient`."""
    coefficients = terms.design.shape[1]
    totals = np.zeros(len(point))
    for p, family in enumerate(terms.family):
        a, b, log_normaliser, spread = terms.prior[p]
        for row in range(len(totals)):
            x = point[row, p]
            if row >= coefficients:
                ratio = (math.exp(x) / spread) ** 2
                value, slope = x - ratio / 2 + math.log(2 / spread) - LOG_ROOT_TAU, 1 - ratio
            elif row >= terms.cells:
                value, slope = -((x / spread) ** 2) / 2 - math.log(spread) - LOG_ROOT_TAU, -x / spread**2
            elif family == BETA:
                value = a * x - (a + b) * np.logaddexp(0.0, x) + log_normaliser
                slope = a - (a + b) * inverse_link(BETA, x)[0]
            elif family == GAMMA:
                value, slope = a * x - b * math.exp(x) + log_normaliser, a - b * math.exp(x)
            else:
                value, slope = -(((x - a) / b) ** 2) / 2 + log_normaliser, (a - x) / b**2
            totals[row] += value
            gradient[row, p] += slope
    return totals


@compiled
def coefficients_of(point: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Cell means and covariate slopes on the scale on which people vary, and their slopes."""
    values = point[: terms.design.shape[1]].copy()
    slopes = np.ones(values.shape)
    if terms.clipped:
        for p, family in enumerate(terms.family):
            for cell in range(terms.cells):
                values[cell, p], slopes[cell, p] = inverse_link(family, point[cell, p])
    return values, slopes
