import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import differential_evolution

from bids_prl import Schedule, compare, fit, simulate
from tests.plain import follow

TRUTH = {"p_reversal": 0.2, "threshold": [0.5, 0.4, 0.6], "beta": 7}


@pytest.fixture(scope="module")
def trials():
    table = simulate("hmm1", TRUTH, schedule=Schedule(60, 2, after_correct=(6, 9)))
    return table.assign(choice=table["choice"] - 1, session=1, context=0).drop(columns="best")


def plain_loss(objective, x, own):
    p = dict(zip(TRUTH, x, strict=True))
    terms = -follow("hmm1", p, own, 2)["log_probability"]
    if objective == "lesage":
        change = own.groupby("run")["choice"].diff().abs()
        return terms[change == 0].mean() + terms[change == 1].mean()
    prior = (
        stats.beta.logpdf(x[0], 1.2, 3.6) + stats.norm.logpdf(x[1], 0.5, 0.25) + stats.gamma.logpdf(x[2], 2, scale=5)
    )
    return terms.sum() - prior * (objective == "map")


@pytest.mark.parametrize("objective", ["map", "ml", "lesage"])
def test_estimates_minimise_a_plain_objective(trials, objective):
    own = trials[trials["participant_id"] == "sub-001"]
    result = fit(own, "hmm1", pooling="none", objective=objective)
    ours, goodness = result.parameters["mean"].to_numpy(), result.tables["goodness"].iloc[0]
    bounds = [(1e-3, 0.6), (0, 1), (0.5, 30)]
    peer = differential_evolution(lambda x: plain_loss(objective, x, own), bounds, popsize=5, maxiter=8, rng=0)
    assert plain_loss(objective, ours, own) <= peer.fun + 1e-6
    np.testing.assert_allclose(ours, peer.x, rtol=0.02, atol=0.002)
    assert goodness["nll"] == pytest.approx(plain_loss(objective.replace("map", "ml"), ours, own))
    assert goodness["bic"] == pytest.approx(
        2 * goodness["nll"] + 3 * np.log(120) / (120 if objective == "lesage" else 1)
    )


def test_laplace_errors_match_the_spread_of_estimates():
    table = simulate("delta", {"alpha": [0.4] * 120, "beta": 4}, schedule=Schedule(500, after_correct=(8, 12)))
    estimates = fit(table, "delta", pooling="none", objective="ml").parameters.groupby("parameter")
    np.testing.assert_allclose(estimates["sd"].mean(), estimates["mean"].std(), rtol=0.15)
    np.testing.assert_allclose(estimates["mean"].mean(), [0.4, 4], rtol=0.03)


def test_an_estimate_depends_on_its_own_choices_alone(trials):
    together = fit(trials, "hmm1", pooling="none").parameters.query("participant_id == 'sub-002'")
    alone = fit(trials.query("participant_id == 'sub-002'"), "hmm1", pooling="none", seed=7).parameters
    pd.testing.assert_frame_equal(together.reset_index(drop=True), alone, check_exact=True)


@pytest.mark.filterwarnings("ignore:.*told apart")
def test_models_are_compared_by_bic_averaged_within_people(trials):
    results = [fit(trials.assign(session=trials["run"]), model, pooling="none") for model in ("rwBias", "hmm1")]
    table = compare(results).set_index("model")
    assert list(table["participants"]) == [3, 3]
    assert table["bic"]["hmm1"] == pytest.approx(results[1].tables["goodness"]["bic"].mean())
    assert table.index[0] == "hmm1"
