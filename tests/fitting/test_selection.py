"""Model comparison person by person."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

from bids_prl import Schedule, simulate
from bids_prl.fitting.engines.sampler import Sampling
from bids_prl.fitting.evidence.nested import nested_evidence
from bids_prl.fitting.evidence.selection import Selection, frequencies_by_group
from bids_prl.fitting.hierarchy.fit import HierarchicalFit
from bids_prl.fitting.hierarchy.posterior import sample_posterior
from bids_prl.learners import LEARNERS
from tests.fitting.models import hierarchy

EVIDENCE = np.array(
    [
        [1.3, 1.2, 3.6, -1.5, -3.7, -0.5, 1.8, 3.7, 2.8, -0.8, -1.0, 2.1, -0.3, 4.0],
        [0.3, -0.5, 2.5, -0.6, 0.2, -0.5, 2.7, -0.7, 0.8, -0.3, 0.2, 1.0, 0.3, -1.9],
        [1.3, 0.7, -1.4, 0.1, -2.5, -0.6, -0.3, 0.7, -1.5, 0.4, -0.3, 0.7, 1.6, 3.0],
    ]
).T


def test_selection_matches_groupbmc():
    """The figures are those of groupBMC 1.0, with its default prior, run to a tolerance of 1e-13."""
    selection = Selection.of(EVIDENCE)
    np.testing.assert_allclose(selection.frequency, [0.670387, 0.294317, 0.035297], atol=1e-5)
    np.testing.assert_allclose(selection.exceedance, [0.939266, 0.060558, 0.000175], atol=1e-4)
    np.testing.assert_allclose(selection.columns["protected_exceedance"], [0.397246, 0.304561, 0.298192], atol=1e-4)


def test_groups_differ_only_where_their_people_follow_other_models():
    evidence = pd.DataFrame(np.tile([[8.0, 0], [0, 8]], (20, 1)), columns=["a", "b"])
    alike, apart = (frequencies_by_group(evidence, pd.Series(group)) for group in (np.arange(40) // 20, [0, 1] * 20))
    assert alike["p_same"].min() > 0.7
    assert apart["p_same"].max() < 1e-6
    np.testing.assert_allclose(alike["frequency"], 0.5, atol=0.01)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # eight people each weigh much
def test_leaving_one_out_matches_refits_and_arviz(tmp_path):
    """The probability of one person's choices given the others' is a ratio of two marginal likelihoods."""
    rng = np.random.default_rng(0)
    people = {"alpha": rng.uniform(0.3, 0.7, 8), "beta": rng.uniform(3, 6, 8)}
    trials = simulate("delta", people, schedule=Schedule(60, after_correct=(8, 12)))

    def fitted(table):
        posterior = sample_posterior(hierarchy(LEARNERS["delta"], table), Sampling(draws=300))
        return HierarchicalFit(posterior, nested_evidence(posterior))

    whole, names = fitted(trials), trials["participant_id"].unique()
    others = [fitted(trials[trials["participant_id"] != name]).nested.log_evidence for name in names]
    np.testing.assert_allclose(whole.nested.left_out, whole.nested.log_evidence - np.array(others), atol=0.3)

    whole.tree().to_netcdf(tmp_path / "posterior.nc", engine="h5netcdf")
    loo = az.loo(az.from_netcdf(tmp_path / "posterior.nc"), scale="deviance")
    assert (loo.n_data_points, loo.elpd_loo) == (8, pytest.approx(whole.score["looic"], abs=1.5))
    assert loo.se == pytest.approx(whole.score["looic_error"], rel=0.1)
