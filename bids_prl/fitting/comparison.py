"""A finished fit of one model, and the comparison of several."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bids_prl.fitting.engine import Engine, Sampling
from bids_prl.fitting.evidence import MAX_ERROR, Evidence, nested_evidence
from bids_prl.fitting.hierarchy import Hierarchy
from bids_prl.fitting.posterior import Posterior, pooled, sample_posterior, thinned
from bids_prl.fitting.trialwise import trialwise_values

_TRIALWISE_DRAWS = 400
_DISTINCT = np.log(3)  # a smaller Bayes factor is not worth a mention (Jeffreys)


@dataclass(frozen=True)
class Fit:
    posterior: Posterior
    evidence: Evidence | None  # None where sampling did not converge

    @property
    def name(self) -> str:
        return self.posterior.model.learner.name

    @property
    def log_evidence(self) -> float:
        return self.evidence.log_evidence if self.evidence else np.nan

    @property
    def score(self) -> dict[str, Any]:
        """This model's row of the comparison."""
        posterior, evidence = self.posterior, self.evidence
        return {
            "model": self.name,
            "log_evidence": self.log_evidence,
            "log_evidence_error": evidence.error if evidence else np.nan,
            "leave_one_out": evidence.left_out.sum() if evidence else np.nan,
            "parameters": posterior.model.shape[1],
            "converged": posterior.converged,
            "rhat": posterior.rhat,
            "ess_bulk": posterior.ess,
            "divergences": posterior.diverging.mean(),
            "draws": posterior.diverging.size,
            "slow_participants": " ".join(posterior.slow_people) or None,
        }

    @property
    def cohort_parameters(self) -> np.ndarray:
        """One parameter set for everyone: their mean on the scale on which they vary."""
        return self.posterior.model.to_natural(pooled(self.posterior.effects).mean(axis=(0, 1)))

    def trialwise(self) -> pd.DataFrame:
        """Each person's posterior means and, prefixed `cohort_`, the values under `cohort_parameters`."""
        model = self.posterior.model
        draws = thinned(self.posterior.parameters, _TRIALWISE_DRAWS)
        shared = np.broadcast_to(self.cohort_parameters, draws[:1].shape)
        own, cohort = (trialwise_values(model.learner, model.likelihood.choices, d) for d in (draws, shared))
        return own.join(cohort.drop(columns=["choice_probability", "stay_probability"]).add_prefix("cohort_"))


def fit_hierarchy(model: Hierarchy, sampling: Sampling, engine: Engine, max_draws: int) -> Fit:
    """A model's draws depend on the seed and its own name, not on which other models are fitted."""
    name = model.learner.name
    seed = int(np.random.SeedSequence([sampling.seed, zlib.crc32(name.encode())]).generate_state(1)[0] >> 1)
    posterior = sample_posterior(model, replace(sampling, seed=seed, label=f"{name}: sampling"), engine, max_draws)
    evidence = nested_evidence(posterior, seed, sampling.threads, f"{name}: evidence") if posterior.converged else None
    return Fit(posterior, evidence)


def comparison_table(scores: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Best first. Probabilities are over the models that converged, from equal prior odds."""
    table = pd.DataFrame(scores).sort_values("log_evidence", ascending=False, ignore_index=True)
    evidence = table["log_evidence"].dropna()
    table.insert(3, "probability", pd.Series(softmax(evidence) if len(evidence) else np.nan, evidence.index))
    return table.assign(complete=table["converged"].all())


def comparison_caveats(table: pd.DataFrame) -> list[str]:
    caveats = []
    ranked = table[table["converged"]]
    if len(failed := table["model"][~table["converged"]]):
        caveats.append(f"The comparison is incomplete: {', '.join(failed)} did not converge.")
    if len(imprecise := ranked["model"][ranked["log_evidence_error"] > MAX_ERROR]):
        caveats.append(
            f"The evidence of {', '.join(imprecise)} has an error above {MAX_ERROR}, and may be off by more."
        )
    if len(ranked) > 1:
        first, second = ranked.iloc[0], ranked.iloc[1]
        gap = first["log_evidence"] - second["log_evidence"]
        if gap < _DISTINCT + 2 * np.hypot(first["log_evidence_error"], second["log_evidence_error"]):
            caveats.append(
                f"{first['model']} and {second['model']} cannot be told apart: they differ by {gap:.1f} nats."
            )
    return caveats
