"""Coordinates in which the posterior is nearly a standard normal, compiled.

Each unit's log likelihood is summarised by a quadratic, its *site*. Given the population, a person's scores u are then
Gaussian, with the precision A = I + S G S. Here S holds the standard deviations and G the sites' curvature. The sampler
moves z, where u = W'(W S r + z), W is the inverse of A's Cholesky factor, and r is the sites' slope at u = 0.

That is an exact change of variables, so poor sites cost only time. It takes the funnel out for each person as far as
their own data call for, and takes out the correlations among their parameters.

Arrays by score have shape (score, person): first the person's own, then each session's. People are the last axis and
the innermost loop, so that the small matrices of many are factorised in one vector instruction.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from bids_prl.fitting.hierarchy.density import LOG_ROOT_TAU, Terms, coefficients_of, population_prior
from bids_prl.runtime.jit import compiled

fused = compiled(fastmath={"contract"})


class Sites(NamedTuple):
    """A unit's log likelihood as pull @ x - x @ curvature @ x / 2, for its effects x."""

    pull: np.ndarray  # (unit, parameter)
    curvature: np.ndarray  # (unit, parameter, parameter)
    by_score: np.ndarray  # G, of shape (score, score, person)


class Given(NamedTuple):
    """People's scores, given the population."""

    centre: np.ndarray  # (unit, parameter): the effects at u = 0
    sd: np.ndarray  # (score, person)
    root: np.ndarray  # (score, score, person), lower triangular
    inverse_root: np.ndarray  # W
    shift: np.ndarray  # W S r
    log_determinant: np.ndarray  # (person,) of the root


def sites_from(pull: np.ndarray, curvature: np.ndarray, terms: Terms) -> Sites:
    width, blocks = pull.shape[1], 1 + terms.slots
    by_score = np.zeros((blocks, width, blocks, width, len(terms.group)))
    rows = [0 * terms.slot, 1 + terms.slot] if terms.slots else [terms.slot]
    for first in rows:
        for second in rows:
            np.add.at(by_score.transpose(0, 2, 4, 1, 3), cast(Any, (first, second, terms.person)), curvature)
    pull, curvature = np.ascontiguousarray(pull), np.ascontiguousarray(curvature)
    return Sites(pull, curvature, by_score.reshape(blocks * width, blocks * width, -1))


@fused
def given(population: np.ndarray, terms: Terms, sites: Sites) -> Given:
    size, _, people = sites.by_score.shape
    (units, width), coefficients = sites.pull.shape, coefficients_of(population, terms)[0]
    centre, slope = np.zeros((units, width)), np.empty((units, width))
    for unit in range(units):
        for k in range(len(coefficients)):
            if terms.design[unit, k] != 0:
                for p in range(width):
                    centre[unit, p] += terms.design[unit, k] * coefficients[k, p]
    _site_slopes(sites, centre, slope)
    sd, by_group = np.empty((size, people)), np.empty(terms.groups)
    for d in range(size):
        for group in range(terms.groups):
            by_group[group] = math.exp(min(population[sd_row(terms, d) + group, d % width], 20.0))
        for i in range(people):
            sd[d, i] = by_group[terms.group[i]]

    root, inverse = np.empty((size, size, people)), np.empty((size, size, people))
    determinant = np.ones(people)
    for j in range(size):
        for k in range(j + 1):
            entry = root[j, k]
            for i in range(people):
                entry[i] = (j == k) + sd[j, i] * sites.by_score[j, k, i] * sd[k, i]
            for m in range(k):
                _add_product(entry, -1.0, root[j, m], root[k, m])
            if k < j:
                for i in range(people):
                    entry[i] *= inverse[k, k, i]
        for i in range(people):
            root[j, j, i] = math.sqrt(root[j, j, i])
            inverse[j, j, i] = 1 / root[j, j, i]
            determinant[i] *= root[j, j, i]
        for k in range(j):
            entry = inverse[j, k]
            entry.fill(0.0)
            for m in range(k, j):
                _add_product(entry, -1.0, root[j, m], inverse[m, k])
            for i in range(people):
                entry[i] *= inverse[j, j, i]
    for i in range(people):
        determinant[i] = math.log(determinant[i])
    return Given(centre, sd, root, inverse, _lower_times(inverse, _to_scores(slope, terms, sd)), determinant)


@fused
def scores_and_effects(conditional: Given, terms: Terms, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """u and the units' effects, for z."""
    shifted = conditional.shift.copy()
    for d in range(len(shifted)):
        for i in range(shifted.shape[1]):
            shifted[d, i] += standard[d, i]
    scores, effects = _upper_times(conditional.inverse_root, shifted), conditional.centre.copy()
    _add_to_units(effects, scores, terms, conditional.sd)
    return scores, effects


@fused
def standard_of(conditional: Given, scores: np.ndarray) -> np.ndarray:
    """z, for u."""
    standard = _upper_times(conditional.root, scores)
    for d in range(len(standard)):
        for i in range(standard.shape[1]):
            standard[d, i] -= conditional.shift[d, i]
    return standard


@fused
def draw_effects(conditional: Given, terms: Terms, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Effects for z of shape (draw, score, person), and the log of each person's prior density of that z."""
    draws, size, people = standard.shape
    effects, log_prior = np.empty((draws, *conditional.centre.shape)), np.empty((draws, people))
    for draw in range(draws):
        scores, own = scores_and_effects(conditional, terms, standard[draw])
        flat = effects[draw].ravel()
        for k, effect in enumerate(own.ravel()):
            flat[k] = effect
        for i in range(people):
            log_prior[draw, i] = -conditional.log_determinant[i] - size * LOG_ROOT_TAU
        for d in range(size):
            for i in range(people):
                log_prior[draw, i] -= scores[d, i] ** 2 / 2
    return effects, log_prior


@fused
def pull_back(
    population: np.ndarray,
    standard: np.ndarray,
    terms: Terms,
    sites: Sites,
    conditional: Given,
    scores: np.ndarray,
    by_effect: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log prior with its Jacobian, and the gradients of that plus a likelihood whose slopes are `by_effect`."""
    (size, people), (units, width) = scores.shape, by_effect.shape
    root, inverse, sd = conditional.root, conditional.inverse_root, conditional.sd
    by_population, by_score = np.zeros(population.shape), _to_scores(by_effect, terms, sd)
    total = population_prior(population, terms, by_population).sum() - scores.size * LOG_ROOT_TAU
    by_log_sd, squares = np.empty((size, people)), conditional.log_determinant.copy()
    for d in range(size):
        for i in range(people):
            by_log_sd[d, i] = by_score[d, i] * scores[d, i]
            by_score[d, i] -= scores[d, i]
            squares[i] += scores[d, i] ** 2 / 2
    by_standard = _lower_times(inverse, by_score)
    solved, mean = _upper_times(inverse, by_standard), _upper_times(inverse, conditional.shift)

    # A log sd moves the Cholesky factor by L Φ(w m' + m w'), where w is its column of W and m its row of L, less w.
    # Φ keeps the lower triangle and halves the diagonal, so running sums over the rows above do for the rest.
    sum_m, sum_w = np.empty(people), np.empty(people)
    for d in range(size):
        own = by_log_sd[d]
        for i in range(people):
            own[i] += mean[d, i] * (2 * solved[d, i] - by_score[d, i])
            sum_m[i] = sum_w[i] = 0.0
        for j in range(d):
            _add_product(sum_m, 1.0, by_standard[j], root[d, j])
        for j in range(d, size):
            for i in range(people):
                w, z, a = inverse[j, d, i], standard[j, i], by_standard[j, i]
                m = (j == d) * root[d, d, i] - w
                own[i] -= z * (w * sum_m[i] + m * sum_w[i]) + (z * a + 1) * w * m
                sum_m[i] += a * m
                sum_w[i] += a * w
        row, p = sd_row(terms, d), d % width
        for i in range(people):
            by_population[row + terms.group[i], p] += own[i]

    moved, coefficient_slopes = np.zeros((units, width)), coefficients_of(population, terms)[1]
    _add_to_units(moved, solved, terms, sd)
    by_centre = np.empty(width)
    for unit in range(units):
        for p in range(width):
            slope = by_effect[unit, p]
            for q in range(width):
                slope -= sites.curvature[unit, p, q] * moved[unit, q]
            by_centre[p] = slope
        for k in range(len(coefficient_slopes)):
            if terms.design[unit, k] != 0:
                for p in range(width):
                    by_population[k, p] += terms.design[unit, k] * by_centre[p] * coefficient_slopes[k, p]
    return total - squares.sum(), by_population, by_standard


@fused
def marginal_by_sites(population: np.ndarray, terms: Terms, sites: Sites) -> tuple[float, np.ndarray]:
    """The population's log posterior and its gradient, up to a constant, were the sites exact."""
    conditional = given(population, terms, sites)
    standard, slopes = np.zeros(conditional.sd.shape), np.empty(sites.pull.shape)
    scores, effects = scores_and_effects(conditional, terms, standard)
    _site_slopes(sites, effects, slopes)
    total, gradient, _ = pull_back(population, standard, terms, sites, conditional, scores, slopes)
    for unit in range(len(effects)):
        for p in range(effects.shape[1]):
            total += (sites.pull[unit, p] + slopes[unit, p]) * effects[unit, p] / 2
    return total, gradient


@fused
def _site_slopes(sites: Sites, effects: np.ndarray, slopes: np.ndarray) -> None:
    for unit in range(len(effects)):
        for p in range(effects.shape[1]):
            slope = sites.pull[unit, p]
            for q in range(effects.shape[1]):
                slope -= sites.curvature[unit, p, q] * effects[unit, q]
            slopes[unit, p] = slope


@fused
def sd_row(terms: Terms, score: int) -> int:
    """Of the population, for the first group."""
    return terms.design.shape[1] + terms.groups * (score >= len(terms.family))


@fused
def _to_scores(by_effect: np.ndarray, terms: Terms, sd: np.ndarray) -> np.ndarray:
    """Slopes in the units' effects, as slopes in u."""
    by_score, width = np.zeros(sd.shape), by_effect.shape[1]
    for level in range(2 if terms.slots else 1):
        for unit, i in enumerate(terms.person):
            first = level * (1 + terms.slot[unit]) * width
            for p in range(width):
                by_score[first + p, i] += sd[first + p, i] * by_effect[unit, p]
    return by_score


@fused
def _add_to_units(effects: np.ndarray, scores: np.ndarray, terms: Terms, sd: np.ndarray) -> None:
    width = effects.shape[1]
    for level in range(2 if terms.slots else 1):
        for unit, i in enumerate(terms.person):
            first = level * (1 + terms.slot[unit]) * width
            for p in range(width):
                effects[unit, p] += sd[first + p, i] * scores[first + p, i]


@fused
def _lower_times(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    product = np.zeros(vectors.shape)
    for j in range(len(vectors)):
        for k in range(j + 1):
            _add_product(product[j], 1.0, matrix[j, k], vectors[k])
    return product


@fused
def _upper_times(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """By the transpose of a lower triangle."""
    product = np.zeros(vectors.shape)
    for j in range(len(vectors)):
        for k in range(j + 1):
            _add_product(product[k], 1.0, matrix[j, k], vectors[j])
    return product


@compiled(fastmath={"contract"}, forceinline=True)
def _add_product(total: np.ndarray, sign: float, first: np.ndarray, second: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += sign * first[i] * second[i]
