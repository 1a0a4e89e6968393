"""The log marginal likelihood by nested importance sampling."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bids_prl.fitting.evidence.conditional import PersonBlocks
from bids_prl.fitting.hierarchy.posterior import Posterior, pooled
from bids_prl.runtime.threads import parallel_map

MAX_ERROR = 0.3

_POPULATION_DRAWS = 400
_PERSON_DRAWS = 200
_FROM_PRIOR = 0.2  # these draws bound the weights where a person's likelihood is far from Gaussian
_TAILS = 10
_WIDE = 0.25
_TARGET_ERROR = 0.1
_MAX_ROUNDS = 8


@dataclass(frozen=True)
class Evidence:
    log_evidence: float
    error: float  # Monte Carlo standard error
    left_out: np.ndarray  # (person,) log probability of their choices given everyone else's


def nested_evidence(posterior: Posterior, seed: int = 0, threads: int = 1, label: str | None = None) -> Evidence:
    """Draw the population's parameters from a t fitted to the posterior, and integrate each person out for each draw.

    Rounds of draws are added until the error is small.
    """
    blocks = PersonBlocks(posterior)
    shape = posterior.population.shape[2:]
    draws = pooled(posterior.population).reshape(-1, np.prod(shape))
    proposal = _Proposal(draws)
    rng = np.random.default_rng(seed)

    def integrate(job: tuple[np.ndarray, np.random.Generator]) -> tuple[float, np.ndarray]:
        population, stream = job
        log_prior, people = _integrate_people(blocks, population.reshape(shape), stream)
        return log_prior - proposal.log_density(population), people

    results: list[tuple[float, np.ndarray]] = []
    for _ in range(_MAX_ROUNDS):
        jobs = zip(proposal.draw(_POPULATION_DRAWS, rng), rng.spawn(_POPULATION_DRAWS), strict=True)
        results += parallel_map(integrate, list(jobs), threads, label)
        log_ratios, people = map(np.array, zip(*results, strict=True))
        log_weights = log_ratios + people.sum(axis=1)
        weights = np.exp(log_weights - log_weights.max())
        error = weights.std() / weights.mean() / np.sqrt(len(weights))
        if error < _TARGET_ERROR:
            break
    total = logsumexp(log_weights)
    return Evidence(total - np.log(len(weights)), error, total - logsumexp(log_weights[:, None] - people, axis=0))


class _Proposal:
    """A t fitted to the posterior, and a wider one that reaches the posteriors that lack one person."""

    def __init__(self, draws: np.ndarray) -> None:
        mean, covariance = draws.mean(axis=0), np.cov(draws.T)
        self._fitted = stats.multivariate_t(mean, covariance * (_TAILS - 2) / _TAILS, df=_TAILS)
        self._wide = stats.multivariate_t(mean, covariance * (1 + 8 / len(mean)), df=_TAILS / 2)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        wide = round(_WIDE * count)
        return np.vstack([self._fitted.rvs(count - wide, random_state=rng), self._wide.rvs(wide, random_state=rng)])

    def log_density(self, x: np.ndarray) -> float:
        return np.logaddexp(np.log(1 - _WIDE) + self._fitted.logpdf(x), np.log(_WIDE) + self._wide.logpdf(x))


def _integrate_people(
    blocks: PersonBlocks, population: np.ndarray, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    conditional = blocks.given(np.ascontiguousarray(population))
    half = rng.standard_normal((blocks.people, _PERSON_DRAWS // 2, 1, blocks.size))
    scores = np.concatenate([half, -half], axis=2).reshape(blocks.people, _PERSON_DRAWS, blocks.size)
    fitted = slice(round(_FROM_PRIOR * _PERSON_DRAWS), None)
    scores[:, fitted] = conditional.scores(scores[:, fitted])
    standard = conditional.standardise(scores)
    log_gain = (
        conditional.log_root_determinant[:, None] + np.einsum("pdb,pdb->pd", scores - standard, scores + standard) / 2
    )
    log_mixture = np.logaddexp(np.log(_FROM_PRIOR), np.log(1 - _FROM_PRIOR) + log_gain)  # over the prior
    people = logsumexp(blocks.log_likelihood(conditional, scores) - log_mixture, axis=1) - np.log(_PERSON_DRAWS)
    return conditional.log_prior, people
