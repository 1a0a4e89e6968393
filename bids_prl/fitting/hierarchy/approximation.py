"""A quick Gaussian approximation of a hierarchy's posterior. It ranks candidates, and sets the sampler's coordinates.

Two steps alternate. Each unit's site is fitted to the likelihood's slopes where that unit's effects now seem to lie.
Then the population goes to its mode, with everyone integrated out under those sites.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import gammaln, ndtri
from scipy.stats import qmc

from bids_prl.fitting.bfgs import Descents, advance
from bids_prl.fitting.hierarchy.density import LOG_ROOT_TAU, Terms, coefficients_of, population_prior
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.standardise import Sites, draw_effects, given, marginal_by_sites, sites_from
from bids_prl.fitting.logs import log_mean
from bids_prl.fitting.modes import best_points
from bids_prl.runtime.jit import compiled
from bids_prl.runtime.threads import Spread, stop_if_abandoned

_STARTS = 4
_MOST_ROUNDS = 30
_SETTLED = 0.08  # about this share of a posterior standard deviation
_REACH = 0.5
_DAMPING = 0.7
_WIDEST = 1.5  # the most that the population's standard deviation may be, in any direction
_IMPORTANCE_DRAWS, _AT_ONCE = 256, 64
_TAILS = 8  # the proposal's degrees of freedom


@dataclass(frozen=True)
class Approximation:
    sites: Sites
    population: np.ndarray  # (row, parameter), at its mode
    root: np.ndarray  # of the flattened population's covariance

    @classmethod
    def of(cls, model: Hierarchy, sites: Sites, start: np.ndarray) -> "Approximation":
        population = _population_mode(model, sites, start)
        curvatures, axes = np.linalg.eigh(_curvature(population, model.terms, sites))
        return cls(sites, population, np.ascontiguousarray(axes / np.sqrt(np.maximum(curvatures, _WIDEST**-2))))

    def effects(self, model: Hierarchy) -> np.ndarray:
        """Everyone's mean, with shape (unit, parameter)."""
        return _draw(self.population, model.terms, self.sites, np.zeros((1, *model.score_shape)))[0][0]


def approximate(model: Hierarchy, spread: Spread = map) -> tuple[Approximation, float, np.ndarray]:
    """The better of two, from everyone's own modes and from one that all share, with its estimate of the log evidence.

    Last is each person's log likelihood at the population's mode.
    A posterior can have a second, poor mode, in which chains that start at random would stay.
    """
    found = spread(partial(_from_modes, model), (False, True))
    return max(found, key=lambda own: np.nan_to_num(own[1], nan=-np.inf))


def _from_modes(model: Hierarchy, shared: bool) -> tuple[Approximation, float, np.ndarray]:
    approximation = _settle(model, _modes(model, shared))
    return approximation, *_log_evidence(model, approximation)


def fit_sites(model: Hierarchy, effects: np.ndarray) -> Sites:
    """By regressing the likelihood's slopes on effects of shape (draw, unit, parameter).

    That averages the curvature over the draws, and is not confounded with the prior's as a covariance would be.
    """
    values, slopes = model.with_slopes(effects)
    gradients = np.nan_to_num(model.likelihood.with_gradient(values)[1] * slopes, posinf=0, neginf=0)
    mean = effects.mean(axis=0, dtype=float)
    centred = (effects - mean).swapaxes(0, 1)
    hessian = np.linalg.solve(centred.mT @ centred + 1e-14 * np.eye(model.width), centred.mT @ gradients.swapaxes(0, 1))
    eigenvalues, axes = np.linalg.eigh(-(hessian + hessian.mT) / 2)
    curvature = axes * np.maximum(eigenvalues, 0)[:, None] @ axes.mT
    return sites_from(gradients.mean(axis=0) + (curvature @ mean[..., None])[..., 0], curvature, model.terms)


def _modes(model: Hierarchy, shared: bool) -> np.ndarray:
    """Each unit's best effects, or the best that all can share, under a wide normal prior."""
    centre, scale = coefficients_of(model.typical_population, model.terms)[0][0], 1.5 * model.terms.prior[:, 3]
    everyone = np.arange(len(model.terms.person))
    each = len(everyone) if shared else 1  # units in one problem

    def objective(problems: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        likelihood = model.likelihood.of_units(np.tile(everyone, len(problems)) if shared else problems)

        def evaluate(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, slopes = model.with_slopes(centre + scale * x)
            results = np.column_stack(likelihood.with_gradient(values.repeat(each, axis=0)))
            means = results.reshape(len(x), each, -1).mean(axis=1)
            return (x**2).sum(axis=1) / (2 * each) - means[:, 0], x / each - means[:, 1:] * slopes * scale

        return evaluate

    starts = 0.7 * ndtri(qmc.LatinHypercube(model.width, scramble=False, seed=0).random(_STARTS))
    bounds = np.outer([-3.0, 3.0], np.ones(model.width))
    return centre + scale * best_points(objective, everyone[::each], starts, bounds, 0.02).repeat(each, axis=0)


def _settle(model: Hierarchy, start: np.ndarray) -> Approximation:
    """From these effects. A site holds only where it was fitted, so nothing moves far in one round."""
    terms, spread, population = model.terms, model.terms.prior[:, 3], model.typical_population.copy()
    if not terms.clipped:
        population[: terms.cells] = np.median(start, axis=0)
    sites = sites_from(start * 10 / spread**2, np.tile(np.diag(10 / spread**2), (len(start), 1, 1)), terms)
    half = np.random.default_rng(0).standard_normal((model.width + 5, *model.score_shape))
    standard = np.concatenate([half, -half])
    for number in range(_MOST_ROUNDS):
        stop_if_abandoned()
        effects = _draw(population, terms, sites, standard)[0]
        new = fit_sites(model, effects)
        moves = np.abs(_draw(population, terms, new, 0 * half[:1])[0][0] - effects.mean(axis=0))
        share = np.minimum(_DAMPING, _REACH / np.maximum((moves / spread).max(axis=1), 1e-9))[:, None]
        pull, curvature = new.pull - sites.pull, new.curvature - sites.curvature
        sites = sites_from(sites.pull + share * pull, sites.curvature + share[..., None] * curvature, terms)
        last, population = population, _population_mode(model, sites, population)
        if number > 3 and np.abs(population - last).max() < _SETTLED / np.sqrt(len(terms.group) / terms.cells):
            break
    return Approximation.of(model, sites, population)


def _population_mode(model: Hierarchy, sites: Sites, start: np.ndarray) -> np.ndarray:
    """Near the start."""
    descents = Descents.from_starts(start.reshape(1, -1), start.ravel() + np.array([[-_REACH], [_REACH]]), 1e-4)
    descents.inverse_hessian[0] *= model.terms.cells / len(model.terms.group)
    _descend(descents, model.terms, sites)
    return descents.best.reshape(start.shape)


def _log_evidence(model: Hierarchy, approximation: Approximation) -> tuple[float, np.ndarray]:
    """Laplace's method for the population, and importance sampling from a t for each person."""
    rng, (size, people), population = np.random.default_rng(0), model.score_shape, approximation.population
    constant = gammaln((_TAILS + size) / 2) - gammaln(_TAILS / 2) - size / 2 * math.log(_TAILS * math.pi)
    by_batch = []
    for _ in range(_IMPORTANCE_DRAWS // _AT_ONCE):
        half = rng.standard_normal((_AT_ONCE // 2, size, people))
        half *= np.sqrt(_TAILS / rng.chisquare(_TAILS, (len(half), 1, people)))
        log_proposal = constant - (_TAILS + size) / 2 * np.log1p((half**2).sum(axis=1) / _TAILS)
        effects, log_weights = _draw(population, model.terms, approximation.sites, np.concatenate([half, -half]))
        # The kernel without gradients is quicker, but would first have to be compiled.
        by_unit = np.nan_to_num(model.likelihood.with_gradient(model.to_natural(effects))[0], nan=-np.inf)
        np.add.at(log_weights.T, model.terms.person, by_unit.T)
        by_batch.append(log_weights - np.tile(log_proposal, (2, 1)))
    by_person = log_mean(np.vstack(by_batch))
    volume = np.linalg.slogdet(approximation.root)[1] + population.size * LOG_ROOT_TAU
    log_prior = population_prior(population, model.terms, np.zeros(population.shape)).sum()
    return by_person.sum() + log_prior + volume, by_person


@compiled
def _descend(descents: Descents, terms: Terms, sites: Sites) -> None:
    row, finished = np.zeros(1, np.int64), False
    while not finished:
        value, gradient = marginal_by_sites(descents.trial.reshape(-1, len(terms.family)), terms, sites)
        finished = advance(descents, row, np.full(1, -value), -gradient.reshape(1, -1))[0]


def _curvature(population: np.ndarray, terms: Terms, sites: Sites) -> np.ndarray:
    steps = 1e-5 * np.eye(population.size).reshape(-1, *population.shape)
    slopes = np.array(
        [marginal_by_sites(population + step, terms, sites)[1].ravel() for step in [0 * steps[0], *steps]]
    )
    hessian = np.nan_to_num((slopes[0] - slopes[1:]) / 1e-5)
    return (hessian + hessian.T) / 2


def _draw(population: np.ndarray, terms: Terms, sites: Sites, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return draw_effects(given(population, terms, sites), terms, standard)
