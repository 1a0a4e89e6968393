"""The normalised log density of the hierarchy and its gradient, compiled.

A point is a matrix with one column a parameter, flattened. Its rows are the population's (cell means on the link
scale, covariate slopes, one log sd for each level and group), then the people's and, with two levels, the sessions'.
Those store x ~ normal(w * centre, sd ** w), which is non-centred at w = 0 and centred at w = 1.
"""

import math
from typing import NamedTuple

import numpy as np

from bids_prl.runtime.jit import compiled

BETA, GAMMA, NORMAL = range(3)
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Terms(NamedTuple):
    cells: int
    clipped: bool  # people vary on the natural scale, and are clipped to its bounds
    person_design: np.ndarray  # (person, coefficient)
    session_design: np.ndarray  # (session, coefficient), less the person's row; no rows with one level
    person: np.ndarray  # (session,)
    family: np.ndarray  # (parameter,)
    prior: np.ndarray  # (parameter, 4): the family's two numbers, its log normaliser, and the scale of the sd
    centring: np.ndarray  # (sd, parameter)
    which_sd: np.ndarray  # (person + session,)


@compiled(cache=False)  # a constant family gives it a second signature
def inverse_link(family: int, x: float) -> tuple[float, float]:
    """The natural value and its slope."""
    if family == BETA:
        value = 1 / (1 + math.exp(-x))
        return value, value * (1 - value)
    if family == GAMMA:
        value = math.exp(min(x, 200.0))  # far outside any prior, and safe to multiply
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
    coefficients = terms.person_design.shape[1]
    totals = np.zeros(coefficients + len(terms.centring))
    for p, family in enumerate(terms.family):
        a, b, log_normaliser, spread = terms.prior[p]
        for row in range(len(totals)):
            x = point[row, p]
            if row >= coefficients:
                ratio = (math.exp(x) / spread) ** 2
                value, slope = x - ratio / 2 + math.log(2 / spread) - _LOG_ROOT_TAU, 1 - ratio
            elif row >= terms.cells:
                value, slope = -((x / spread) ** 2) / 2 - math.log(spread) - _LOG_ROOT_TAU, -x / spread**2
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
    values = point[: terms.person_design.shape[1]].copy()
    slopes = np.ones(values.shape)
    if terms.clipped:
        for p, family in enumerate(terms.family):
            for cell in range(terms.cells):
                values[cell, p], slopes[cell, p] = inverse_link(family, point[cell, p])
    return values, slopes


@compiled
def _scales(point: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """log sd, sd and sd ** -w."""
    log_sds = point[terms.person_design.shape[1] :][: len(terms.centring)]
    sds, shrinks = np.empty(log_sds.shape), np.empty(log_sds.shape)
    for row in range(len(log_sds)):
        for p, log_sd in enumerate(log_sds[row]):
            sds[row, p], shrinks[row, p] = math.exp(log_sd), math.exp(-terms.centring[row, p] * log_sd)
    return log_sds, sds, shrinks


@compiled
def expand(point: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Effects and standard scores, with a row for each person and then each session."""
    coefficients, _ = coefficients_of(point, terms)
    people, stored = len(terms.person_design), point[len(coefficients) + len(terms.centring) :]
    _, sds, shrinks = _scales(point, terms)
    effects, scores = np.empty(stored.shape), np.empty(stored.shape)
    for level, design in enumerate((terms.person_design, terms.session_design)):
        for p in range(point.shape[1]):
            for i in range(len(design)):
                centre = effects[terms.person[i], p] if level else 0.0
                for k in range(len(coefficients)):
                    centre += design[i, k] * coefficients[k, p]
                row = level * people + i
                own = terms.which_sd[row]
                scores[row, p] = (stored[row, p] - terms.centring[own, p] * centre) * shrinks[own, p]
                effects[row, p] = centre + sds[own, p] * scores[row, p]
    return effects, scores


@compiled
def pull_back(
    point: np.ndarray,
    terms: Terms,
    scores: np.ndarray,
    slopes: np.ndarray,
    likelihood: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Add the prior to a kernel's result, and carry its gradient back through `to_natural` and `expand`."""
    gradient.fill(0.0)
    _, coefficient_slopes = coefficients_of(point, terms)
    coefficients, people = len(coefficient_slopes), len(terms.person_design)
    log_sds, sds, shrinks = _scales(point, terms)
    stored = gradient[coefficients + len(sds) :]  # holds d/d(effect) until its row's turn
    total = -scores.size * _LOG_ROOT_TAU
    for unit in range(len(likelihood)):
        total += likelihood[unit, 0]
        for p in range(point.shape[1]):
            stored[len(stored) - len(likelihood) + unit, p] = likelihood[unit, 1 + p] * slopes[unit, p]
    for level in (1, 0):
        design = terms.session_design if level else terms.person_design
        for p in range(point.shape[1]):
            for i in range(len(design)):
                row = level * people + i
                own = terms.which_sd[row]
                w, sd, shrink = terms.centring[own, p], sds[own, p], shrinks[own, p]
                score, by_effect = scores[row, p], stored[row, p]
                by_score = by_effect * sd - score
                by_centre = by_effect - w * by_score * shrink
                total -= score * score / 2 + w * log_sds[own, p]
                stored[row, p] = by_score * shrink
                gradient[coefficients + own, p] += by_effect * sd * score - w * (score * by_score + 1)
                for k in range(coefficients):
                    gradient[k, p] += design[i, k] * by_centre * coefficient_slopes[k, p]
                if level:
                    stored[terms.person[i], p] += by_centre
    return total + population_prior(point, terms, gradient).sum()
