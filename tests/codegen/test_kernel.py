import numpy as np
import pytest
import sympy

from bids_prl.behavior.choices import encode_choices
from bids_prl.behavior.task_form import TaskForm
from bids_prl.codegen.kernel import kernel_of
from bids_prl.codegen.vector_math import exp
from bids_prl.errors import DataError
from bids_prl.fitting.inputs import is_applicable
from bids_prl.fitting.likelihood import Likelihood, compile_gradient
from bids_prl.fitting.trialwise import trialwise_values
from bids_prl.learners import LEARNERS, Learner, Parameter, write_out
from bids_prl.learners.parameter import BETA
from tests.plain import OF_THE_PAPERS, finite_differences, follow_all, random_parameters, random_trials


def check(learner, trials, parameters, options=2, reset="run"):
    def plain(values):
        by_trial = follow_all(learner, values, trials, options, reset)["log_probability"]
        return by_trial.groupby(trials["participant_id"], sort=False).sum().to_numpy()

    likelihood = Likelihood(learner, encode_choices(trials, reset))
    value, gradient = likelihood.with_gradient(parameters)
    np.testing.assert_allclose(value, plain(parameters), rtol=1e-11)
    np.testing.assert_allclose(likelihood(parameters), value, rtol=1e-13)
    np.testing.assert_allclose(gradient, finite_differences(plain, parameters), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("beta", [None, 1000])
@pytest.mark.parametrize("learner", [LEARNERS[name] for name in OF_THE_PAPERS], ids=OF_THE_PAPERS)
def test_value_and_gradient_match_a_plain_version(learner, beta):
    rng = np.random.default_rng(1)
    parameters = random_parameters(learner, 9, rng)  # 18 runs: more than one block, with spare lanes
    if beta:
        parameters[:, learner.parameter_names.index("beta")] = np.geomspace(30, beta, 9)
    check(learner, random_trials(rng, people=9, longest=25), parameters)


@pytest.mark.parametrize(
    ("name", "options", "contexts", "reset"),
    [
        ("dualStim", 3, 1, "run"),
        ("ewa", 4, 1, "run"),
        ("hmm2", 2, 2, "session"),
        ("dualStimSide", 2, 3, "run"),
        ("dualStimSide", 2, 2, "session"),
    ],
)
def test_options_contexts_and_sessions(name, options, contexts, reset):
    rng = np.random.default_rng(2)
    trials = random_trials(rng, 2, options, contexts, sessions=2)
    parameters = random_parameters(LEARNERS[name], 2, rng)
    parameters[1, LEARNERS[name].parameter_names.index("beta")] = 1000
    check(LEARNERS[name], trials, parameters, options, reset)


@pytest.mark.parametrize("people", [1, 4, 5, 8, 12, 13])
def test_the_last_block_may_be_of_any_width(people):
    rng, learner = np.random.default_rng(people), LEARNERS["dualStim"]
    check(learner, random_trials(rng, people=people, longest=16), random_parameters(learner, people, rng))


def test_a_long_run_at_chance_does_not_overflow_the_running_product():
    trials = random_trials(np.random.default_rng(3), people=1, longest=9000)
    answered = trials["choice"].count()
    assert answered > 4000
    value = Likelihood(LEARNERS["delta"], encode_choices(trials))(np.array([[0.3, 0.0]]))
    assert value == pytest.approx(-answered * np.log(2), rel=1e-12)


@pytest.mark.parametrize("learner", [LEARNERS[name] for name in OF_THE_PAPERS], ids=OF_THE_PAPERS)
def test_regressors_and_likelihood_agree_trial_by_trial(learner):
    rng = np.random.default_rng(4)
    trials, parameters = random_trials(rng, people=3, contexts=2), random_parameters(learner, 3, rng)
    choices = encode_choices(trials)
    values = trialwise_values(learner, choices, parameters[None]).reindex(trials.index)
    plain = follow_all(learner, parameters, trials, 2)
    np.testing.assert_allclose(values["chosen_value"], plain["chosen_value"], atol=1e-12)
    np.testing.assert_allclose(values["prediction_error"], trials["outcome"] - plain["chosen_value"], atol=1e-12)
    np.testing.assert_allclose(np.log(values["choice_probability"]), plain["log_probability"], atol=1e-12)
    # The kernel gives only totals, so each trial's term is the growth of the total.
    own = trials[(trials["participant_id"] == "sub-0")]
    totals = [Likelihood(learner, encode_choices(trials.drop(own.index[n:])))(parameters)[0] for n in range(2, 14)]
    np.testing.assert_allclose(np.diff(totals), np.log(values["choice_probability"][2:13].fillna(1)), atol=1e-11)


def test_a_parameter_that_reaches_a_state_through_another():
    """The learning rate is itself a state, and only it names `eta` and `start`."""
    learner = Learner(
        "pearceHall",
        (Parameter("eta", "beta", (1, 1)), Parameter("start", "beta", (1, 1)), BETA),
        initial=lambda p, options: {"q": [0.5] * options, "rate": p.start},
        utilities=lambda p, state, trial: [sympy.exp(p.beta * q / 3) for q in state.q],
        update=lambda p, state, trial: {
            "q": [
                q + chosen * state.rate * (trial.outcome - q) for q, chosen in zip(state.q, trial.chosen, strict=True)
            ],
            "rate": state.rate + p.eta * (abs(trial.outcome - trial.of_chosen(state.q)) - state.rate),
        },
    )
    rng = np.random.default_rng(5)
    likelihood = Likelihood(learner, encode_choices(random_trials(rng)))
    parameters = random_parameters(learner, 5, rng)
    gradient = likelihood.with_gradient(parameters)[1]
    assert np.abs(gradient).min() > 1e-4
    np.testing.assert_allclose(gradient, finite_differences(likelihood, parameters), rtol=1e-5, atol=1e-6)


def test_exp_is_accurate():
    x = np.linspace(-300, 300, 5001)
    np.testing.assert_allclose([exp(value) for value in x], np.exp(x), rtol=1e-13)


def test_side_models_need_options_that_change_places():
    trials = random_trials(np.random.default_rng(6))
    assert is_applicable(LEARNERS["dualSide"], encode_choices(trials))
    assert not is_applicable(LEARNERS["dualSide"], encode_choices(trials.assign(side=trials["choice"])))
    with pytest.raises(DataError, match="`side` column"):
        Likelihood(LEARNERS["dualSide"], encode_choices(trials.drop(columns="side")))


def test_a_kernel_that_was_compiled_without_data_serves_real_trials():
    rng, learner = np.random.default_rng(0), LEARNERS["delta"]
    likelihood = Likelihood(learner, encode_choices(random_trials(rng, people=2, longest=25)))
    compile_gradient(likelihood.equations)
    likelihood.with_gradient(random_parameters(learner, 2, rng))
    assert len(likelihood.kernel.log_likelihood_and_gradient.signatures) == 1


def test_a_kernel_is_named_by_its_equations_alone():
    def name(learner):
        return kernel_of(write_out(learner, TaskForm())).name

    hmm = LEARNERS["hmm1"]
    assert name(hmm) == name(hmm.configured({"beta": {"prior": (1, 1)}}, {}))
    assert name(hmm) != name(hmm.configured({}, {"win_correct": 0.75 + 1e-9}))
