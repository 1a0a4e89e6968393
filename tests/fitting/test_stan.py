"""The two engines share no arithmetic, so each is the other's check."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from bids_prl.behavior.schedule import SCHEDULES
from bids_prl.errors import MissingInputError
from bids_prl.fitting.checks.convergence import rhat_and_ess
from bids_prl.fitting.engines.sampler import Sampling
from bids_prl.fitting.engines.stan_program import stan_data
from bids_prl.fitting.engines.stan_sampler import compile_program, require_cmdstan, sample_with_stan, stan_variables
from bids_prl.fitting.hierarchy.posterior import sample_posterior
from bids_prl.fitting.simulation import play
from bids_prl.learners import LEARNERS
from tests.fitting.models import hierarchy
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
    program = compile_program(model)
    for _ in range(3):
        centring, point = rng.random(model.terms.centring.shape), rng.normal(0, 0.7, model.shape)
        value, gradient = model.log_density(centring)(point)
        stan = program.log_prob(stan_variables(model, point), stan_data(model, centring), sig_figs=16).to_numpy()[0]
        assert stan[0] == pytest.approx(value, rel=1e-10)
        np.testing.assert_allclose(stan[1:], gradient.reshape(model.shape).T.ravel()[_stan_order(model)], atol=1e-7)


def _stan_order(model):
    """Stan declares a parameter's session sd after its people, where a point has it before them."""
    rows = list(range(model.shape[0]))
    for _ in range(len(model.groups.cells) if model.levels == 2 else 0):
        rows.insert(
            model.population_rows - 1 + len(model.terms.person_design),
            rows.pop(model.population_rows - len(model.groups.cells)),
        )
    return (np.arange(model.shape[1])[:, None] * len(rows) + rows).ravel()


@pytest.mark.parametrize("name", quick(["delta", "ewa", "rwBias", "hmm2", "fictitious"], "delta"))
def test_posteriors_agree_within_monte_carlo_error(name):
    learner, rng = LEARNERS[name], np.random.default_rng(1)
    typical = {"beta": lambda z: expit(z - 0.5), "gamma": lambda z: 4 * np.exp(z), "normal": lambda z: 0.3 + z / 3}
    truth = np.column_stack([typical[p.family](rng.normal(0, 0.4, 6)) for p in learner.parameters])
    if name == "hmm2":
        truth[:, 3] /= 40
    trials = play(learner, truth, replace(SCHEDULES["lesage2017"], runs=1, trials=70), rng)
    model = hierarchy(learner, trials.assign(participant_id=trials["player"], group="all"), ("group",))
    sampling = Sampling(draws=400, warmup=200, threads=2)
    ours = sample_posterior(model, replace(sampling, draws=4000))
    chains = sample_with_stan(model, ours.centring, sampling)
    draws = [
        np.concatenate([ours.population, ours.effects], axis=2),
        np.concatenate(
            [chains.points[:, :, : model.population_rows], model.effects(chains.points, ours.centring)], axis=2
        ),
    ]
    errors = np.hypot(*(each.std(axis=(0, 1)) / np.sqrt(rhat_and_ess(each)[1]) for each in draws))
    assert (np.abs(draws[0].mean(axis=(0, 1)) - draws[1].mean(axis=(0, 1))) < 4 * errors).all()
    np.testing.assert_allclose(
        *(np.subtract(*np.quantile(each, [0.75, 0.25], axis=(0, 1))) for each in draws), rtol=0.25
    )


def test_a_missing_cmdstan_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(MissingInputError, match="conda install"):
        require_cmdstan()
