"""The log marginal likelihood by warp-III bridge sampling (Meng and Schilling 2002).

The warp standardises the population's parameters by their posterior moments, and each person's block by its Gaussian
given them. A single covariance matrix for everything would miss the funnels, and scatter by several nats.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logsumexp

from bids_prl.fitting.checks.convergence import effective_size
from bids_prl.fitting.evidence.conditional import Conditional, PersonBlocks
from bids_prl.fitting.hierarchy.posterior import Posterior, pooled
from bids_prl.runtime.threads import parallel_map


def bridge_evidence(
    posterior: Posterior, draws: int = 1000, seed: int = 0, label: str | None = None
) -> tuple[float, float]:
    """The estimate and its standard error, from about `draws` draws of the posterior and as many of the proposal."""
    blocks, shape = PersonBlocks(posterior), posterior.population.shape[2:]
    chains, length = posterior.diverging.shape
    first_half = posterior.population[:, : length // 2].reshape(-1, np.prod(shape))  # fits the warp, and no more
    mean, root = first_half.mean(axis=0), np.linalg.cholesky(np.cov(first_half.T))
    used = np.unique(np.linspace(length // 2, length - 1, draws // chains).astype(int))
    populations, effects = pooled(posterior.population[:, used]), pooled(posterior.effects[:, used])
    real = blocks.to_blocks(np.ones(effects.shape[1:])) > 0

    def given(standard: np.ndarray) -> Conditional:
        return blocks.given((mean + root @ standard).reshape(shape))

    def log_ratio(job: tuple[int | None, np.random.Generator]) -> float:
        """The symmetrised, warped posterior over the standard normal, at a draw of one or the other."""
        index, rng = job
        top, people = rng.standard_normal(len(mean)), rng.standard_normal((blocks.people, 1, blocks.size))
        if index is not None:
            top = solve_triangular(root, populations[index].ravel() - mean, lower=True)
        here, opposite = given(top), given(-top)
        if index is not None:
            scores = np.linalg.solve(here.prior_root, (blocks.to_blocks(effects[index]) - here.centre)[..., None])
            people = np.where(real[:, None], here.standardise(scores.mT * real[:, None]), people)
        densities = []
        for conditional, standard in ((here, people), (opposite, -people)):
            z = conditional.scores(standard)
            gain = ((standard**2).sum() - (z**2).sum()) / 2 - conditional.log_root_determinant.sum()
            densities.append(conditional.log_prior.sum() + blocks.log_likelihood(conditional, z).sum() + gain)
        return np.logaddexp(*densities) + top @ top / 2

    count = len(populations)
    jobs = list(zip([*range(count), *[None] * count], np.random.default_rng(seed).spawn(2 * count), strict=True))
    ratios = np.array(list(parallel_map(log_ratio, jobs, 1, label)))  # small steps that hold the GIL
    ratios += np.log(np.diag(root)).sum() + len(mean) * np.log(2 * np.pi) / 2 - np.log(2)
    return _iterate(ratios[:count].reshape(chains, -1), ratios[count:])


def _iterate(at_posterior: np.ndarray, at_proposal: np.ndarray) -> tuple[float, float]:
    """Meng and Wong's optimal bridge for equal counts, with Frühwirth-Schnatter's error."""
    estimate = float(np.median(at_posterior))
    for _ in range(1000):
        step = logsumexp(-np.logaddexp(0, estimate - at_proposal)) - logsumexp(
            -np.logaddexp(0, at_posterior - estimate)
        )
        estimate += step
        if abs(step) < 1e-8:
            break
    first, second = expit(estimate - at_posterior), expit(at_proposal - estimate)
    variance = first.var() / first.mean() ** 2 / effective_size(first[None])[0]
    return estimate, float(np.sqrt(variance + second.var() / second.mean() ** 2 / second.size))
