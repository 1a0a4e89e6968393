"""Sampling a hierarchy until it converges."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bids_prl.errors import listed
from bids_prl.fitting.checks.convergence import rhat_and_ess, tail_ess
from bids_prl.fitting.engines.nutpie_sampler import sample_with_nutpie
from bids_prl.fitting.engines.sampler import Sampler, Sampling
from bids_prl.fitting.hierarchy.model import Hierarchy

log = logging.getLogger(__name__)

MAX_RHAT = 1.05
MIN_ESS = 200
MAX_DIVERGING = 0.005

_PILOT = {"chains": 2, "warmup": 100, "draws": 100, "target_accept": 0.8, "max_depth": 6}
_LONGER = 2.5
_MAX_TARGET = 0.997


@dataclass(frozen=True)
class Posterior:
    model: Hierarchy
    sampling: Sampling
    centring: np.ndarray  # (sd, parameter)
    population: np.ndarray  # (chain, draw, row, parameter)
    effects: np.ndarray  # (chain, draw, unit, parameter), on the scale on which people vary
    diverging: np.ndarray  # (chain, draw)

    @cached_property
    def parameters(self) -> np.ndarray:
        """The effects on the natural scale."""
        return self.model.to_natural(self.effects)

    @property
    def clipped(self) -> np.ndarray:
        """On the natural scale, the share of draws that a bound changed, by unit and parameter."""
        return (self.parameters != self.effects).mean(axis=(0, 1))

    @cached_property
    def population_diagnostics(self) -> tuple[np.ndarray, np.ndarray]:
        return rhat_and_ess(self.population)

    @cached_property
    def unit_diagnostics(self) -> tuple[np.ndarray, np.ndarray]:
        return rhat_and_ess(self.effects)

    @cached_property
    def population_tail_ess(self) -> np.ndarray:
        return tail_ess(self.population)

    @cached_property
    def unit_tail_ess(self) -> np.ndarray:
        return tail_ess(self.effects)

    @property
    def rhat(self) -> float:
        return float(np.vstack([self.population_diagnostics[0], self.unit_diagnostics[0]]).max())

    @property
    def ess(self) -> float:
        return float(np.vstack([self.population_diagnostics[1], self.unit_diagnostics[1]]).min())

    @property
    def converged(self) -> bool:
        return self.rhat < MAX_RHAT and self.ess > MIN_ESS and bool(self.diverging.mean() < MAX_DIVERGING)

    @property
    def slow_people(self) -> list[str]:
        """Those whose own parameters fail the checks."""
        rhat, ess = self.unit_diagnostics
        passes = ((rhat < MAX_RHAT) & (ess > MIN_ESS)).all(axis=1)
        return list(map(str, self.model.cohort.table["participant_id"][~passes].unique()))

    def describe_convergence(self) -> str:
        figures = f"R-hat {self.rhat:.3f}, bulk ESS {self.ess:.0f}, {self.diverging.mean():.2%} divergences"
        return figures + (f"; slow to mix: {listed(self.slow_people)}" if self.slow_people else "")


def sample_posterior(
    model: Hierarchy, sampling: Sampling, engine: Sampler = sample_with_nutpie, max_draws: int = 25_000
) -> Posterior:
    """Choose the centring from a pilot, then sample until the checks pass or nothing more can be tried."""
    centring = model.terms.centring
    points = engine(model, centring, replace(sampling, **_PILOT, label=None)).points  # type: ignore[arg-type]
    effects = model.effects(points, centring)
    while True:
        centring = best_centring(model, points, effects)
        chains = engine(model, centring, sampling)
        points, effects = chains.points, model.effects(chains.points, centring)
        population, units = points[:, :, : model.population_rows].copy(), effects[:, :, -len(model.cohort.table) :]
        posterior = Posterior(model, sampling, centring, population, units, chains.diverging)
        again = _next_attempt(posterior, max_draws)
        if posterior.converged or again is None:
            return posterior
        log.info("%s: %s. Sampling again.", model.learner.name, posterior.describe_convergence())
        sampling = again


def _next_attempt(posterior: Posterior, max_draws: int) -> Sampling | None:
    """More draws for poor mixing, and smaller steps for divergences. None where neither can help any more."""
    sampling = again = posterior.sampling
    if not (posterior.rhat < MAX_RHAT and posterior.ess > MIN_ESS):
        if sampling.draws >= max_draws:
            return None
        again = replace(again, draws=min(int(sampling.draws * _LONGER), max_draws), warmup=2 * sampling.warmup)
    if posterior.diverging.mean() >= MAX_DIVERGING / 2 and sampling.target_accept < _MAX_TARGET:
        again = replace(again, target_accept=1 - (1 - sampling.target_accept) / 3)
    return None if again == sampling else again


def best_centring(model: Hierarchy, points: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """For each sd and parameter, the share of the prior variance that the data remove where the sd is low.

    A share that suits the typical sd leaves a funnel where it nears zero, in which a chain now and then sticks.
    """
    sd = np.exp(pooled(points)[:, model.sd_rows])
    variances = effects.var(axis=(0, 1))
    typical = np.array([variances[model.terms.which_sd == row].mean(axis=0) for row in range(sd.shape[1])])
    precision = np.maximum(1 / typical - 1 / (sd**2).mean(axis=0), 0)
    low = np.maximum(sd.mean(axis=0) - 2 * sd.std(axis=0), 0)
    return 1 - 1 / (1 + precision * low**2)


def pooled(draws: np.ndarray) -> np.ndarray:
    """Chains end to end."""
    return draws.reshape(-1, *draws.shape[2:])


def thinned(draws: np.ndarray, count: int) -> np.ndarray:
    """At most `count` draws, evenly spaced through all chains."""
    everything = pooled(draws)
    return everything[np.linspace(0, len(everything) - 1, min(count, len(everything))).astype(int)]
