"""Each person's likelihood given the population alone: their own parameters are integrated out."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bids_prl.codegen.vector_math import exp
from bids_prl.fitting.hierarchy.density import LOG_ROOT_TAU, Terms, population_prior
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.standardise import Sites, draw_effects, given, standard_of
from bids_prl.glm.voxels import blocks
from bids_prl.runtime.jit import compiled
from bids_prl.runtime.threads import Spread, parallel_map

_FEWEST_PAIRS, _PAIRS = 5, 20  # of opposite draws for each person
_MOST_PAIRS = 60, 400  # in a small group and in a large one. More would let a few odd people slow every round
_PILOTS = 16
_VARIANCE = 0.5  # of a group's log likelihood. Further draws of the population are cheaper below this, and dearer above
_FROM_PRIOR = 0.2  # these draws bound the weights where a person's likelihood is far from Gaussian
_PIECES = 4
_NUMBERS_AT_ONCE = 40_000  # few enough for the cache, and so many that threads seldom meet at the GIL


@dataclass(frozen=True)
class PeopleIntegral:
    """By importance sampling, mostly from the Gaussian that the sites give each person."""

    model: Hierarchy
    sites: Sites
    label: str | None = None
    pairs: int = _PAIRS

    def for_sums(self, population: np.ndarray, rng: np.random.Generator) -> "PeopleIntegral":
        """With enough draws for the sum over any group, in which people's errors add up, near this population."""
        pilots = self._at_each((np.repeat(population[None], _PILOTS, axis=0), rng))
        group = self.model.terms.group
        variance = np.bincount(group, np.nan_to_num(pilots.clip(-1e100).var(axis=0, ddof=1))).max()
        most = np.clip(np.bincount(group).max() // 4, *_MOST_PAIRS)
        wanted = np.clip(self.pairs * variance / _VARIANCE, _FEWEST_PAIRS, most)
        return replace(self, pairs=_FEWEST_PAIRS * math.ceil(wanted / _FEWEST_PAIRS))

    def for_each_person(self) -> "PeopleIntegral":
        """With no more draws than one person's own value needs."""
        return replace(self, pairs=min(self.pairs, _PAIRS))

    def at(self, populations: np.ndarray, rng: np.random.Generator, spread: Spread = map) -> np.ndarray:
        """Log likelihoods of shape (draw, person), for populations of shape (draw, row, parameter)."""
        pieces = list(zip(np.array_split(populations, _PIECES), rng.spawn(_PIECES), strict=True))
        return np.vstack(list(spread(self._at_each, pieces)))

    def log_priors(self, populations: np.ndarray) -> np.ndarray:
        """Of shape (draw, row)."""
        return _log_priors(populations, self.model.terms)

    def _at_each(self, piece: tuple[np.ndarray, np.random.Generator]) -> np.ndarray:
        model, terms, (populations, rng) = self.model, self.model.terms, piece
        populations = populations.copy()
        # Proposals have long tails. Beyond these bounds the prior makes a draw's weight vanish anyway.
        populations[:, model.sd_rows] = populations[:, model.sd_rows].clip(-100, np.log(50 * terms.prior[:, 3]))

        def integrate(some: slice) -> np.ndarray:
            noise = rng.standard_normal((len(populations[some]), self.pairs, *model.score_shape))
            effects, log_weights = _propose(populations[some], terms, self.sites, noise)
            return _weighted_means(model.likelihood(model.to_natural(effects)), log_weights, terms.person)

        at_once = math.ceil(_NUMBERS_AT_ONCE / (2 * self.pairs * math.prod(model.score_shape)))
        return np.vstack(list(parallel_map(integrate, blocks(len(populations), at_once), 1, self.label)))


@compiled
def _log_priors(populations: np.ndarray, terms: Terms) -> np.ndarray:
    priors, unused = np.empty(populations.shape[:2]), np.zeros(populations.shape[1:])
    for k in range(len(populations)):
        for row, prior in enumerate(population_prior(populations[k], terms, unused)):
            priors[k, row] = prior
    return priors


@compiled
def _propose(populations: np.ndarray, terms: Terms, sites: Sites, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pair of opposite draws for each of the noise: their effects, and each person's log prior over proposal."""
    count, pairs, size, people = noise.shape
    effects, log_weights = np.empty((count, 2 * pairs, *sites.pull.shape)), np.empty((count, 2 * pairs, people))
    standard, squares = np.empty((2 * pairs, size, people)), np.empty((2 * pairs, people))
    for k in range(count):
        conditional = given(populations[k], terms, sites)
        squares.fill(0.0)
        for draw in range(2 * pairs):
            own = noise[k, draw // 2] * (1.0 - 2 * (draw % 2))
            if draw < round(2 * pairs * _FROM_PRIOR):
                own = standard_of(conditional, own)
            for d in range(size):
                for i in range(people):
                    standard[draw, d, i] = own[d, i]
                    squares[draw, i] += own[d, i] ** 2
        drawn, log_priors = draw_effects(conditional, terms, standard)
        flat = effects[k].ravel()
        for j, effect in enumerate(drawn.ravel()):
            flat[j] = effect
        for draw in range(2 * pairs):
            for i in range(people):
                gain = exp(-squares[draw, i] / 2 - size * LOG_ROOT_TAU - log_priors[draw, i])
                log_weights[k, draw, i] = -math.log(_FROM_PRIOR + (1 - _FROM_PRIOR) * gain)
    return effects, log_weights


@compiled
def _weighted_means(by_unit: np.ndarray, log_weights: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Of likelihoods over the draws, as logs. Equations may overflow at absurd parameters, which then count as zero."""
    count, draws, people = log_weights.shape
    means = np.full((count, people), -1e100)
    for k in range(count):
        logs, largest, total = log_weights[k], means[k], np.zeros(people)
        for draw in range(draws):
            for unit, i in enumerate(person):
                logs[draw, i] += by_unit[k, draw, unit]
            for i in range(people):
                logs[draw, i] = logs[draw, i] if np.isfinite(logs[draw, i]) else -1e100
                largest[i] = max(largest[i], logs[draw, i])
        for draw in range(draws):
            for i in range(people):
                total[i] += exp(logs[draw, i] - largest[i])
        for i in range(people):
            largest[i] = largest[i] + math.log(total[i] / draws) if largest[i] > -1e100 else -np.inf
    return means
