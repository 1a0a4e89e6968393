import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from bids_prl.learners import LEARNERS
from tests.fitting.models import hierarchy
from tests.plain import finite_differences, random_trials

LEARNER = LEARNERS["deltaStim"]


def natural(x):
    return np.column_stack([expit(x[:, 0]), np.exp(x[:, 1]), x[:, 2]])


def plain_density(model, point, w):
    """The model as written on paper, in SciPy's distributions."""
    cells, design, person = len(model.cohort.cells), model.cohort.design, model.cohort.person
    means, slopes, log_sd, people, sessions = np.split(
        point, np.cumsum([cells, design.shape[1] - cells, len(w), person.max() + 1])
    )
    (alpha, beta, kappa), sd = natural(means).T, np.exp(log_sd)
    total = np.sum(stats.beta.logpdf(alpha, 1.2, 1.2) + np.log(alpha * (1 - alpha)))
    total += np.sum(stats.gamma.logpdf(beta, 4.82, scale=1 / 0.88) + np.log(beta)) + stats.norm.logpdf(kappa).sum()
    total += stats.norm.logpdf(slopes).sum() + np.sum(stats.halfnorm.logpdf(sd) + log_sd)
    predicted = design @ np.vstack([natural(means) if model.scale == "natural" else means, slopes])
    centre = np.array([predicted[person == i].mean(axis=0) for i in range(len(people))])
    group = model.cohort.table["group"].to_numpy(int) * (model.variances == "separate")
    rows = [group[np.unique(person, return_index=True)[1]], len(w) // 2 + group][: model.levels]
    w, sd = [w[each] for each in rows], [sd[each] for each in rows]
    total += stats.norm.logpdf(people, w[0] * centre, sd[0] ** w[0]).sum()
    effects = predicted + (sd[0] ** (1 - w[0]) * (people - w[0] * centre))[person]
    if model.levels == 2:
        total += stats.norm.logpdf(sessions, w[1] * effects, sd[1] ** w[1]).sum()
        effects = effects + sd[1] ** (1 - w[1]) * (sessions - w[1] * effects)
    clipped = effects.clip([0, 0, -np.inf], [1, np.inf, np.inf])
    return total + model.likelihood(clipped if model.scale == "natural" else natural(effects)).sum()


@pytest.mark.parametrize(("scale", "variances"), [("link", "separate"), ("natural", "separate"), ("link", "pooled")])
@pytest.mark.parametrize("within", [(), ("session",)])
def test_density_is_normalised_and_its_gradient_right(within, scale, variances):
    rng = np.random.default_rng(0)
    trials = random_trials(rng, people=6, sessions=3).query("participant_id != 'sub-1' or session != 'ses-0'")
    number = trials["participant_id"].str[-1].astype(int)
    trials = trials.assign(group=(number % 2).astype(str), age=number**2, sex=np.where(number < 2, "f", "m"))
    model = hierarchy(LEARNER, trials, ("group",), within, ("age", "sex"), scale, variances)
    for _ in range(3):
        centring, point = rng.random(model.terms.centring.shape), rng.normal(0, 0.5, model.shape)
        density = model.log_density(centring)
        value, gradient = density(point)
        assert value == pytest.approx(plain_density(model, point, centring), rel=1e-11)
        np.testing.assert_allclose(gradient, finite_differences(lambda x, f=density: f(x)[0], point.ravel()), atol=2e-5)
