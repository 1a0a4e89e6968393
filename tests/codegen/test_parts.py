"""Rules, terms and observations in combination, on every kind of task, against a plain version and against Stan."""

import pickle
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from bids_prl.behavior.choices import encode_choices
from bids_prl.codegen.stepper import Policy
from bids_prl.codegen.wiener import first_passage
from bids_prl.config.events import TRIAL_ATTRIBUTES
from bids_prl.config.study import Definition
from bids_prl.fitting.definitions import defined_learner, levels_among
from bids_prl.fitting.engines.stan_sampler import cpp_options
from bids_prl.fitting.likelihood import Likelihood
from bids_prl.fitting.priors import prior_of
from bids_prl.fitting.trialwise import trialwise_values
from bids_prl.learners import LEARNERS, Trial
from bids_prl.learners.catalogue import RULES, TERMS
from bids_prl.learners.observations import OBSERVATIONS
from tests.fitting.models import assert_density_matches_stan, hierarchy
from tests.plain import finite_differences
from tests.plain_parts import TASKS, follow, rich_trials, stray_density, wiener_log_density

# Compiling takes most of the time, so each case has several parts. The first ones have every part between them.
CASES = [
    ("graded", {"terms": "dual counterfactual decay side trace start sensitivity", "fixed": {"beta": 5}}),
    ("pairs", {"terms": "stimulus side", "observation": "diffusion", "by": {"boundary": "block"}}),
    ("subsets", {"rule": "kalman", "terms": "stimulus", "observation": "lapse"}),
    ("go", {"rule": "pearceHall", "terms": "go pavlovian"}),
    ("full feedback", {"rule": "ewa", "terms": "bias start fictitious", "by": {"phi": "block", "start": "block"}}),
    ("graded", {"rule": "hgf", "observation": "lapse"}),
    ("graded", {"rule": "hmm", "terms": "delay"}),
    ("three options", {"terms": "counterfactual decay trace", "observation": "lapse"}),
    ("pairs", {"rule": "pearceHall", "terms": "dual counterfactual decay trace"}),
    ("plain", {"rule": "kalman", "terms": "counterfactual sensitivity start", "observation": "diffusion"}),
    ("subsets", {"rule": "ewa", "terms": "counterfactual decay trace"}),
    ("go", {"terms": "dual sensitivity go pavlovian", "observation": "lapse", "by": {"lapse": "block"}}),
    ("full feedback", {"terms": "dual counterfactual", "observation": "diffusion", "fixed": {"lapse": 0.05}}),
    ("plain", {"rule": "hgf", "terms": "stimulus side trace", "observation": "diffusion"}),
]


def cases(quick):
    names = [f"{task}: {each.get('rule', 'delta')} {each.get('terms', '')}" for task, each in CASES]
    return [
        pytest.param(*case, id=name, marks=[] if i in quick else [pytest.mark.slow])
        for i, (case, name) in enumerate(zip(CASES, names, strict=True))
    ]


def learner_for(keys, trials):
    definition = Definition(**keys | {"terms": keys.get("terms", "").split()})
    return defined_learner("mine", definition, LEARNERS, partial(levels_among, trials.dropna(subset="choice")))


def test_the_quick_cases_have_every_part():
    keys = [each for _, each in CASES[:7]]
    assert {each.get("rule", "delta") for each in keys} == set(RULES)
    assert {term for each in keys for term in each.get("terms", "").split()} == set(TERMS)
    assert {each.get("observation", "softmax") for each in keys} == set(OBSERVATIONS)
    assert {task for task, _ in CASES} == set(TASKS)


@pytest.mark.parametrize(("task", "keys"), cases(range(7)))
def test_likelihood_gradient_and_values_match_a_plain_version(task, keys):
    rng = np.random.default_rng(1)
    trials = rich_trials(rng, task)
    learner, choices, people = learner_for(keys, trials), encode_choices(trials), trials["participant_id"]
    parameters = np.column_stack([prior_of(each).ppf(rng.uniform(0.05, 0.95, 3)) for each in learner.parameters])

    def plain(values):
        named = pd.DataFrame(values, people.unique(), learner.parameter_names).assign(**keys.get("fixed", {}))
        named = named.assign(counterfactual=1) if "fictitious" in keys.get("terms", "") else named
        return follow(keys.get("rule", "delta"), named.to_dict("index"), trials)

    def totals(values):
        return plain(values)["log_density"].groupby(people).sum().to_numpy()

    likelihood = Likelihood(learner, choices)
    value, gradient = likelihood.with_gradient(parameters)
    np.testing.assert_allclose(value, totals(parameters), rtol=1e-11)
    np.testing.assert_allclose(likelihood(parameters), value, rtol=1e-13)
    np.testing.assert_allclose(gradient, finite_differences(totals, parameters), rtol=1e-5, atol=1e-5)
    ours, theirs = trialwise_values(learner, choices, parameters[None]), plain(parameters).drop(columns="log_density")
    np.testing.assert_allclose(ours[theirs.columns], theirs, atol=1e-11)
    np.testing.assert_allclose(ours["unsigned_error"], theirs["prediction_error"].abs(), atol=1e-11)
    np.testing.assert_allclose(ours["value_difference"], theirs["chosen_value"] - theirs["unchosen_value"], atol=1e-11)


@pytest.mark.usefixtures("cmdstan")
@pytest.mark.parametrize(("task", "keys"), cases([]))
def test_log_densities_and_gradients_match_stan(task, keys):
    """Its `wiener_lpdf` is only meant to be right to 1e-6."""
    rng = np.random.default_rng(2)
    trials = rich_trials(rng, task).assign(group="all")
    model = hierarchy(learner_for(keys, trials), trials, ("group",))
    assert_density_matches_stan(model, rng, 1e-5 if model.learner.observation.timed else 1e-9)


def log_passage(*arguments):
    exponent, divisor, *_ = first_passage(*arguments)
    return exponent - np.log(divisor)


# From a millisecond to a minute, where the density falls below exp(-3000).
PASSAGES = [
    (time, boundary, drift)
    for time in np.geomspace(0.001, 60, 41)
    for boundary in (0.3, 0.8, 1.5, 3, 5)
    for drift in (-6.0, -1.0, 0.0, 0.5, 4.0)
]


def test_the_diffusion_density_and_its_slopes_match_long_series():
    for arguments in PASSAGES:
        assert log_passage(*map(float, arguments)) == pytest.approx(wiener_log_density(*arguments), abs=1e-10)
    for arguments in np.array(PASSAGES[::7]):
        slopes = finite_differences(lambda x: wiener_log_density(*x), arguments, step=1e-7)
        np.testing.assert_allclose(first_passage(*arguments)[2:], slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("cmdstan")
def test_the_diffusion_density_matches_stan_in_the_tails_too(tmp_path):
    from cmdstanpy import CmdStanModel

    (source := tmp_path / "wiener.stan").write_text(
        "data { int n; matrix[n, 3] x; } generated quantities { vector[n] y;"
        "for (i in 1:n) y[i] = wiener_lpdf(x[i, 1] + 1 | x[i, 2], 1, 0.5, x[i, 3]); }"
    )
    program = CmdStanModel(stan_file=source, cpp_options=cpp_options())
    stan = program.sample(
        {"n": len(PASSAGES), "x": np.array(PASSAGES)}, chains=1, iter_sampling=1, fixed_param=True, sig_figs=16
    )
    ours = np.array([log_passage(*arguments) for arguments in np.array(PASSAGES)])
    time, boundary, _ = np.array(PASSAGES).T
    in_range = np.maximum(np.pi**2 / 2 * time / boundary**2, boundary**2 / (8 * time)) < 700  # Stan's sums underflow
    assert in_range.mean() > 0.9
    assert ours[in_range].min() < -1000
    np.testing.assert_allclose(ours[in_range], stan.stan_variable("y")[0][in_range], rtol=0, atol=1e-6)


@pytest.mark.parametrize(("drift", "lapse"), [(0.0, 0), (1.2, 0.1), (-5.0, 0)])
def test_simulated_responses_follow_the_density(drift, lapse):
    boundary, delay, count = 1.6, 0.3, 40_000
    policy = Policy(np.outer([0, drift], np.ones(count)), None, np.array(lapse), np.array(boundary), np.array(delay))
    options, times = policy.choose(np.random.default_rng(3))
    edges = np.array([0, *np.quantile(times, np.arange(1, 10) / 10), 500])

    def density(t, sign):
        meant = np.exp(wiener_log_density(t - delay, boundary, sign * drift)) if t > delay else 0
        return (1 - lapse) * meant + lapse * stray_density(t)

    observed = np.concatenate([np.histogram(times[options == option], edges)[0] for option in (0, 1)])
    shares = [
        integrate.quad(density, a, b, (sign,), points=[min(a + 1, b), min(a + 9, b)])[0]
        for sign in (-1, 1)
        for a, b in pairwise(edges)
    ]
    assert sum(shares) == pytest.approx(1, abs=1e-5)
    assert policy.probabilities[1, 0] == pytest.approx(sum(shares[10:]), abs=1e-5)
    assert stats.chisquare(observed, count * np.array(shares) / sum(shares)).pvalue > 0.001


def test_every_shipped_parameter_is_explained_and_learners_survive_pickling():
    parts = [*LEARNERS.values(), *RULES.values(), *TERMS.values(), *OBSERVATIONS.values()]
    assert all(each.label and each.meaning.endswith(".") for part in parts for each in part.parameters)
    assert pickle.loads(pickle.dumps(LEARNERS)) == LEARNERS


def test_no_input_can_hide_what_a_trial_has():
    assert {name for name in [*dir(Trial), *Trial.__dataclass_fields__] if name[0] != "_"} == TRIAL_ATTRIBUTES
