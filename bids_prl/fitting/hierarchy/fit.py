"""A finished hierarchical fit of one learner."""

import zlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bids_prl.behavior.exclusions import Exclusion
from bids_prl.fitting.engines.nutpie_sampler import sample_with_nutpie
from bids_prl.fitting.engines.sampler import Sampler
from bids_prl.fitting.evidence.bridge import bridge_evidence
from bids_prl.fitting.evidence.nested import MAX_ERROR, Evidence, nested_evidence
from bids_prl.fitting.hierarchy import summaries
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.posterior import AMPLE_ESS, Posterior, pooled, sample_posterior, thinned
from bids_prl.fitting.settings import FitSettings
from bids_prl.fitting.trialwise import Regressors
from bids_prl.runtime.threads import Spread

if TYPE_CHECKING:
    import xarray as xr

_TRIALWISE_DRAWS = 400
_BRIDGE_DRAWS = 4000
_LIKELIHOOD_DRAWS = 400


@dataclass(frozen=True)
class HierarchicalFit:
    posterior: Posterior
    nested: Evidence | None = None  # where sampling did not converge, it tells only whether more is worth while
    bridge: tuple[float, float] = (np.nan, np.nan)

    @property
    def score(self) -> dict[str, Any]:
        """This model's part in a comparison."""
        posterior, nested = self.posterior, self.nested
        score = {
            "model": posterior.model.learner.name,
            "nested": nested.log_evidence if nested else np.nan,
            "nested_error": nested.error if nested else np.nan,
            "bridge": self.bridge[0],
            "bridge_error": self.bridge[1],
            "parameters": posterior.model.width,
            "explains": posterior.model.learner.observation.explains,
            "converged": posterior.converged,
            "rhat": posterior.rhat,
            "ess_bulk": posterior.ess,
            "ess_population": posterior.population_ess,
            "ess_tail": float(min(posterior.population_tail_ess.min(), posterior.unit_tail_ess.min())),
            "divergences": posterior.diverging.mean(),
            "draws": posterior.diverging.size,
            "slow_participants": " ".join(posterior.slow_people) or None,
        }
        if nested:
            people = posterior.model.cohort.table["participant_id"].unique()
            score |= {
                "leave_one_out": nested.left_out.sum(),
                "looic": -2 * nested.left_out.sum(),
                "looic_error": 2 * np.sqrt(len(people)) * nested.left_out.std(),
                "looic_unreliable": int((nested.left_out_error > MAX_ERROR).sum()),
                "by_person": dict(zip(map(str, people), nested.left_out.tolist(), strict=True)),
            }
        return score | ({"clipped": posterior.clipped.mean(axis=0).max()} if posterior.model.scale == "natural" else {})

    @property
    def usable(self) -> bool:
        return self.posterior.converged

    @property
    def exclusions(self) -> list[Exclusion]:
        """Pooling gives everyone an estimate."""
        return []

    @property
    def regressors(self) -> Regressors:
        """The cohort's one parameter set is everyone's mean on the scale on which they vary."""
        posterior, model = self.posterior, self.posterior.model
        shared = model.to_natural(pooled(posterior.effects).mean(axis=(0, 1), dtype=float))
        return Regressors(
            model.learner,
            model.likelihood.choices,
            model.to_natural(thinned(posterior.effects, _TRIALWISE_DRAWS)),
            shared,
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            "parameters": summaries.parameter_table(self.posterior),
            "population": summaries.population_table(self.posterior),
            "differences": summaries.difference_table(self.posterior),
        }

    def tree(self, spread: Spread = map) -> "xr.DataTree":
        """The draws, with what ArviZ needs to leave one person out."""
        posterior, (chains, length) = self.posterior, self.posterior.diverging.shape
        if not self.usable:
            return summaries.posterior_tree(posterior)
        draws = np.unique(np.linspace(0, length - 1, _LIKELIHOOD_DRAWS // chains).astype(int))
        rng, integral = np.random.default_rng(posterior.sampling.seed), posterior.integral.for_each_person()
        people = integral.at(pooled(posterior.population[:, draws]), rng, spread).reshape(chains, len(draws), -1)
        return summaries.posterior_tree(posterior, (draws, people))

    def describe(self) -> str:
        outcome = f"log evidence {self.nested.log_evidence:.1f}" if self.nested and self.usable else "did not converge"
        return f"{outcome}; {self.posterior.describe_convergence()}"


def sample_hierarchy(
    model: Hierarchy, settings: FitSettings, spread: Spread = map, begun: Posterior | None = None
) -> Posterior:
    """A model's draws depend on the seed and its own name, not on which other models are fitted."""
    name = model.learner.name
    seed = int(np.random.SeedSequence([settings.sampling.seed, zlib.crc32(name.encode())]).generate_state(1)[0] >> 1)
    sampling = replace(settings.sampling, seed=seed, label=settings.label(f"{name}: sampling"))
    wanted = AMPLE_ESS if settings.until_ample else 0
    return sample_posterior(model, sampling, _engine(settings.engine), settings.max_draws, wanted, spread, begun)


def with_evidence(posterior: Posterior, settings: FitSettings, spread: Spread = map) -> HierarchicalFit:
    name = posterior.model.learner.name
    seed, label = posterior.sampling.seed, settings.label(f"{name}: evidence")
    fit = HierarchicalFit(posterior, nested_evidence(posterior, seed, spread, label))
    if settings.evidence == "bridge" and posterior.converged:
        label = settings.label(f"{name}: bridge sampling")
        return replace(fit, bridge=bridge_evidence(posterior, _BRIDGE_DRAWS, seed, label))
    return fit


def _engine(name: str) -> Sampler:
    if name == "nutpie":
        return sample_with_nutpie
    from bids_prl.fitting.engines.stan_sampler import sample_with_stan

    return sample_with_stan
