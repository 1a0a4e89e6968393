"""The log marginal likelihood by nested importance sampling."""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy.special import logsumexp

from bids_prl.fitting.evidence.conditional import PersonBlocks
from bids_prl.fitting.evidence.proposal import PopulationProposal
from bids_prl.fitting.hierarchy.posterior import Posterior
from bids_prl.runtime.threads import Spread, parallel_map

MAX_ERROR = 0.3

_POPULATION_DRAWS = 240
_PIECES = 4
_PERSON_DRAWS = (40, 200)  # more for a larger cohort, whose errors add up
_FROM_PRIOR = 0.2  # these draws bound the weights where a person's likelihood is far from Gaussian
_BATCH = 8
_TARGET_ERROR = 0.1
_MAX_ROUNDS = 14


@dataclass(frozen=True)
class Evidence:
    log_evidence: float
    error: float  # Monte Carlo standard error
    left_out: np.ndarray  # (person,) log probability of their choices given everyone else's


def nested_evidence(posterior: Posterior, seed: int = 0, spread: Spread = map, label: str | None = None) -> Evidence:
    """Draw the population's parameters from a t fitted to the posterior, and integrate each person out for each draw.

    Groups with spreads of their own are independent given the slopes, so each is averaged alone, over a batch of draws
    that share their slopes. The error then grows with the sum of the groups' variances, and not with their product.
    Rounds of draws are added until it is small.
    """
    blocks, proposal, rng = PersonBlocks(posterior), PopulationProposal(posterior), np.random.default_rng(seed)
    groups, batch = proposal.groups, 1 if proposal.groups == 1 else _BATCH
    group = posterior.model.terms.group
    rounds = []
    for _ in range(_MAX_ROUNDS):
        populations, log_densities = proposal.draw(_POPULATION_DRAWS // batch, batch, rng)
        jobs = list(zip(populations, rng.spawn(len(populations)), strict=True))
        pieces = [jobs[k * len(jobs) // _PIECES : (k + 1) * len(jobs) // _PIECES] for k in range(_PIECES)]
        results = chain.from_iterable(spread(partial(_integrate_each, blocks, label), pieces))
        log_priors, people = map(np.array, zip(*results, strict=True))
        log_weights = (
            _sums(log_priors, proposal.part_of_row, groups + 1) + _sums(people, group, groups + 1) - log_densities
        )
        by_part = _log_batch_means(log_weights, batch)
        without = _log_batch_means(np.nan_to_num(log_weights[:, group] - people, nan=-np.inf, neginf=-np.inf), batch)
        others = np.column_stack([np.delete(by_part, g, axis=1).sum(axis=1) for g in range(groups)])
        rounds.append(np.column_stack([by_part.sum(axis=1), without + others[:, group]]))
        batches = np.vstack(rounds)
        weights = np.exp(batches[:, 0] - batches[:, 0].max())
        error = weights.std() / weights.mean() / np.sqrt(len(weights))
        if error < _TARGET_ERROR:
            break
    totals = logsumexp(batches, axis=0) - np.log(len(batches))
    return Evidence(totals[0], error, totals[0] - totals[1:])


def _sums(columns: np.ndarray, parts: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([columns[:, parts == part].sum(axis=1) for part in range(count)])


def _log_batch_means(logs: np.ndarray, batch: int) -> np.ndarray:
    return logsumexp(logs.reshape(-1, batch, logs.shape[1]), axis=1) - np.log(batch)


def _integrate_each(
    blocks: PersonBlocks, label: str | None, jobs: list[tuple[np.ndarray, np.random.Generator]]
) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(parallel_map(lambda job: _integrate_people(blocks, *job), jobs, 1, label))


def _integrate_people(
    blocks: PersonBlocks, population: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    conditional = blocks.given(np.ascontiguousarray(population))
    draws = int(np.clip(blocks.people // 20 * 10, *_PERSON_DRAWS))
    half = rng.standard_normal((blocks.people, draws // 2, 1, blocks.size))
    scores = np.concatenate([half, -half], axis=2).reshape(blocks.people, draws, blocks.size)
    fitted = slice(round(_FROM_PRIOR * draws), None)
    scores[:, fitted] = conditional.scores(scores[:, fitted])
    standard = conditional.standardise(scores)
    log_gain = (
        conditional.log_root_determinant[:, None] + np.einsum("pdb,pdb->pd", scores - standard, scores + standard) / 2
    )
    log_mixture = np.logaddexp(np.log(_FROM_PRIOR), np.log(1 - _FROM_PRIOR) + log_gain)  # over the prior
    people = logsumexp(blocks.log_likelihood(conditional, scores) - log_mixture, axis=1) - np.log(draws)
    return conditional.log_prior, people
