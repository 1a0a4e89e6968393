"""Sampling a hierarchy until it converges."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bids_prl.errors import listed
from bids_prl.fitting.checks.convergence import MAX_DIVERGING, MAX_RHAT, MIN_ESS, rhat_and_ess, tail_ess
from bids_prl.fitting.engines.nutpie_sampler import sample_with_nutpie
from bids_prl.fitting.engines.sampler import Sampler, Sampling
from bids_prl.fitting.evidence.people import PeopleIntegral
from bids_prl.fitting.hierarchy.approximation import Approximation, approximate, fit_sites
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.standardise import Sites
from bids_prl.glm.voxels import blocks
from bids_prl.runtime.threads import Spread, computed_once

log = logging.getLogger(__name__)

AMPLE_ESS = 1000  # of the population's parameters

_MAX_TARGET = 0.997
_MOST_GROWTH, _MARGIN = 4, 1.25
_SITE_DRAWS = 300
_DRAWS_AT_ONCE = 50


@dataclass(frozen=True)
class Posterior:
    model: Hierarchy
    sampling: Sampling
    population: np.ndarray  # (chain, draw, row, parameter)
    effects: np.ndarray  # (chain, draw, unit, parameter), on the scale on which people vary
    diverging: np.ndarray  # (chain, draw)

    @computed_once
    def sites(self) -> Sites:
        return fit_sites(self.model, thinned(self.effects, _SITE_DRAWS).astype(float))

    @computed_once
    def integral(self) -> PeopleIntegral:
        """With enough draws for the populations that are plausible."""
        typical = np.median(pooled(self.population), axis=0)
        return PeopleIntegral(self.model, self.sites).for_sums(typical, np.random.default_rng([self.sampling.seed, 1]))

    @computed_once
    def parameters(self) -> np.ndarray:
        """The effects on the natural scale. All at once in double precision, they would take six times the memory."""
        parameters = np.empty_like(self.effects)
        for draws in blocks(parameters.shape[1], _DRAWS_AT_ONCE):
            parameters[:, draws] = self.model.to_natural(self.effects[:, draws])
        return parameters

    @property
    def variance_components(self) -> np.ndarray:
        """Of people and of any sessions, averaged over groups by size, with shape (level, draw, parameter)."""
        model, sizes = self.model, np.bincount(self.model.terms.group)
        variances = np.exp(2 * pooled(self.population)[:, model.sd_rows])
        return np.average(variances.reshape(-1, model.levels, len(sizes), model.width), 2, sizes).swapaxes(0, 1)

    @property
    def clipped(self) -> np.ndarray:
        """On the natural scale, the share of draws that a bound changed, by unit and parameter."""
        return (self.parameters != self.effects).mean(axis=(0, 1))

    @computed_once
    def population_diagnostics(self) -> tuple[np.ndarray, np.ndarray]:
        return rhat_and_ess(self.population)

    @computed_once
    def unit_diagnostics(self) -> tuple[np.ndarray, np.ndarray]:
        return rhat_and_ess(self.effects)

    @computed_once
    def population_tail_ess(self) -> np.ndarray:
        return tail_ess(self.population)

    @computed_once
    def unit_tail_ess(self) -> np.ndarray:
        return tail_ess(self.effects)

    @property
    def rhat(self) -> float:
        return float(np.vstack([self.population_diagnostics[0], self.unit_diagnostics[0]]).max())

    @property
    def ess(self) -> float:
        return float(np.vstack([self.population_diagnostics[1], self.unit_diagnostics[1]]).min())

    @property
    def population_ess(self) -> float:
        return float(self.population_diagnostics[1].min())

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
    model: Hierarchy,
    sampling: Sampling,
    engine: Sampler = sample_with_nutpie,
    max_draws: int = 25_000,
    wanted_ess: float = 0,
    spread: Spread = map,
    begun: Posterior | None = None,
) -> Posterior:
    """Sample until the checks pass and the population has the wanted ESS, or until nothing more can be tried.

    Chains that are only too short get further stretches. After divergences they start again, with smaller steps.
    With no `max_draws` there is one stretch, and to pass that in as `begun` only saves making it again.
    """

    def stretch(approximation: Approximation, earlier: Posterior | None) -> Posterior:
        chains = list(spread(partial(engine, model, approximation, sampling), range(sampling.chains)))
        arrays = {name: np.array([getattr(chain, name) for chain in chains]) for name in vars(chains[0])}
        if earlier:
            arrays = {name: np.concatenate([getattr(earlier, name), new], axis=1) for name, new in arrays.items()}
        return Posterior(model, sampling, **arrays)

    posterior = begun or stretch(approximate(model, spread)[0], None)
    while max_draws:
        length, diverging = posterior.diverging.shape[1], posterior.diverging.mean()
        shortfall = max(MIN_ESS / posterior.ess, wanted_ess / posterior.population_ess)
        if posterior.converged and shortfall <= 1:
            break
        wanted = min(int(length * np.clip(np.nan_to_num(_MARGIN * shortfall), 1.3, _MOST_GROWTH)), max_draws)
        afresh = diverging >= MAX_DIVERGING and sampling.target_accept < _MAX_TARGET
        if not afresh and wanted <= length:
            break
        if diverging >= MAX_DIVERGING / 2 and sampling.target_accept < _MAX_TARGET:
            sampling = replace(sampling, target_accept=1 - (1 - sampling.target_accept) / 3)
        log.debug("%s: %s. Sampling further.", model.learner.name, posterior.describe_convergence())
        approximation = Approximation.of(model, posterior.sites, pooled(posterior.population).mean(axis=0))
        sampling = replace(sampling, draws=length if afresh else wanted - length, attempt=sampling.attempt + 1)
        posterior = stretch(approximation, None if afresh else posterior)
    return posterior


def pooled(draws: np.ndarray) -> np.ndarray:
    """Chains end to end."""
    return draws.reshape(-1, *draws.shape[2:])


def thinned(draws: np.ndarray, count: int) -> np.ndarray:
    """At most `count` draws, evenly spaced through all chains."""
    everything = pooled(draws)
    return everything[np.linspace(0, len(everything) - 1, min(count, len(everything))).astype(int)]
