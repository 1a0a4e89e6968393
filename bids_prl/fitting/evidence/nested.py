"""The log marginal likelihood by nested importance sampling."""

from dataclasses import dataclass, replace

import numpy as np

from bids_prl.fitting.evidence.proposal import PopulationProposal
from bids_prl.fitting.hierarchy.posterior import Posterior
from bids_prl.fitting.logs import log_mean
from bids_prl.runtime.threads import Spread

MAX_ERROR = 0.3

_POPULATION_DRAWS = 240
_BATCH = 8
_FINE_ERROR, _FAIR_ERROR = 0.05, 0.1
# In rounds times pairs of draws, and in that times the trials. Beyond either, a fair error will do.
_BUDGET, _BUDGET_IN_TRIALS = 300, 4_000_000
_MOST_ROUNDS = 12  # once the budget is spent


@dataclass(frozen=True)
class Evidence:
    log_evidence: float
    error: float  # Monte Carlo standard error
    left_out: np.ndarray  # (person,) log probability of their choices given everyone else's
    left_out_error: np.ndarray  # (person,) Monte Carlo standard error


def nested_evidence(posterior: Posterior, seed: int = 0, spread: Spread = map, label: str | None = None) -> Evidence:
    """Draw the population's parameters from a t fitted to the posterior, and integrate each person out for each draw.

    Groups with spreads of their own are independent given the slopes, so each is averaged alone, over a batch of draws
    that share their slopes. The error then grows with the sum of the groups' variances, and not with their product.
    Rounds of draws are added until it is small.
    """
    proposal, rng = PopulationProposal(posterior), np.random.default_rng(seed)
    integral = replace(posterior.integral, label=label)
    groups, batch = proposal.groups, 1 if proposal.groups == 1 else _BATCH
    group = posterior.model.terms.group
    rounds, budget = [], min(_BUDGET, _BUDGET_IN_TRIALS / len(posterior.model.likelihood.choices.rows))
    while True:
        populations, log_densities = proposal.draw(_POPULATION_DRAWS // batch, batch, rng)
        log_priors, people = integral.log_priors(populations), integral.at(populations, rng, spread)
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
        spent = len(rounds) * integral.pairs >= budget
        if error < _FINE_ERROR or (spent and (error < _FAIR_ERROR or len(rounds) >= _MOST_ROUNDS)):
            break
    totals = log_mean(batches)
    weights = np.exp(batches - totals)
    left_out_error = (weights[:, 1:] - weights[:, :1]).std(axis=0) / np.sqrt(len(weights))
    # So that no single draw moves the evidence far (Ionides 2008). Leaving an odd person out rests on such draws.
    truncated = np.minimum(batches[:, 0], totals[0] + np.log(len(batches)) / 2)
    return Evidence(float(log_mean(truncated)), error, totals[0] - totals[1:], left_out_error)


def _sums(columns: np.ndarray, parts: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([columns[:, parts == part].sum(axis=1) for part in range(count)])


def _log_batch_means(logs: np.ndarray, batch: int) -> np.ndarray:
    return log_mean(logs.reshape(-1, batch, logs.shape[1]), axis=1)
