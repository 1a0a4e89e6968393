"""The two engines share no arithmetic, so each is the other's check."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from bids_prl.behavior.schedule import SCHEDULES
from bids_prl.errors import MissingInputError
from bids_prl.fitting.checks.convergence import rhat_and_ess
from bids_prl.fitting.engines.sampler import Sampling
from bids_prl.fitting.engines.stan_sampler import require_cmdstan, sample_with_stan
from bids_prl.fitting.hierarchy.posterior import sample_posterior
from bids_prl.fitting.simulation import play
from bids_prl.learners import LEARNERS
from bids_prl.runtime.threads import over_threads
from tests.fitting.models import assert_density_matches_stan, hierarchy
from tests.plain import OF_THE_PAPERS, random_trials

pytestmark = pytest.mark.usefixtures("cmdstan")

# Compiling takes most of the time, so the hierarchy's variants are spread over the learners.
VARIANTS = {
    "deltaStim": {"within": ("session",), "covariates": ("age",)},
    "dual": {"scale": "natural", "covariates": ("age",)},
    "dualStim": {"options": 3},
    "hmm1": {"within": ("session",), "scale": "natural", "covariates": ("age",)},
}


def quick(names, *exceptions):
    """Each program takes half a minute to compile."""
    return [pytest.param(name, marks=[] if name in exceptions else [pytest.mark.slow]) for name in names]


@pytest.mark.parametrize("name", quick(OF_THE_PAPERS, "delta"))
def test_log_densities_and_gradients_agree(name):
    learner = LEARNERS[name]
    rng, variant = np.random.default_rng(0), dict(VARIANTS.get(learner.name, {}))
    trials = random_trials(rng, 5, variant.pop("options", 2), contexts=2, sessions=2)
    number = trials["participant_id"].str[-1].astype(int)
    model = hierarchy(learner, trials.assign(group=(number % 2).astype(str), age=number), ("group",), **variant)
    assert_density_matches_stan(model, rng, 1e-9)


@pytest.mark.parametrize("name", quick(["delta", "ewa", "rwBias", "hmm2", "fictitious"], "delta"))
def test_posteriors_agree_within_monte_carlo_error(name):
    learner, rng = LEARNERS[name], np.random.default_rng(1)
    typical = {"beta": lambda z: expit(z - 0.5), "gamma": lambda z: 4 * np.exp(z), "normal": lambda z: 0.3 + z / 3}
    truth = np.column_stack([typical[p.family](rng.normal(0, 0.4, 6)) for p in learner.parameters])
    if name == "hmm2":
        truth[:, 3] /= 40
    trials = play(learner, truth, replace(SCHEDULES["lesage2017"], runs=1, trials=70), rng)
    model = hierarchy(learner, trials.assign(participant_id=trials["player"], group="all"), ("group",))
    ours = sample_posterior(model, Sampling(draws=4000), spread=over_threads(2))
    theirs = sample_posterior(model, Sampling(draws=400), sample_with_stan, max_draws=0, spread=over_threads(2))
    draws = [np.concatenate([each.population, each.effects], axis=2) for each in (ours, theirs)]
    errors = np.hypot(*(each.std(axis=(0, 1)) / np.sqrt(rhat_and_ess(each)[1]) for each in draws))
    assert (np.abs(draws[0].mean(axis=(0, 1)) - draws[1].mean(axis=(0, 1))) < 4 * errors).all()
    np.testing.assert_allclose(
        *(np.subtract(*np.quantile(each, [0.75, 0.25], axis=(0, 1))) for each in draws), rtol=0.25
    )


def test_a_missing_cmdstan_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(MissingInputError, match="conda install"):
        require_cmdstan()
