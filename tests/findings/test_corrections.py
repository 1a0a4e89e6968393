import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from bids_prl.findings.measures import holm
from bids_prl.findings.parameters import simultaneous_intervals
from bids_prl.glm.first_level.default_designs import why_no_strict_test
from bids_prl.glm.group.fit import fit_group
from bids_prl.glm.group.model import GroupModel
from bids_prl.glm.voxels import Voxels
from bids_prl.inference.across_tests import across_tests
from bids_prl.inference.permutation import FlipNull
from bids_prl.inference.skew import skew_corrected_z
from bids_prl.report.headlines import misfit_advice


def test_holm_matches_statsmodels():
    p = np.random.default_rng(0).beta(0.3, 2, 25)
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])


@pytest.mark.parametrize(("copies", "independent"), [(1, 8), (8, 1)])
def test_simultaneous_intervals_are_sidaks_for_the_independent_contrasts(copies, independent):
    draws = np.tile(np.random.default_rng(0).normal(5, 2, (200_000, independent)), copies)
    low, high, p, p_fwe = simultaneous_intervals(draws)
    reach = 2 * stats.norm.isf((1 - 0.95 ** (1 / independent)) / 2)
    np.testing.assert_allclose([low, high], np.full((2, 8), [[5 - reach], [5 + reach]]), atol=0.08)
    np.testing.assert_allclose(p, 2 * stats.norm.sf(2.5), rtol=0.1)
    np.testing.assert_allclose(p_fwe, 1 - (1 - 2 * stats.norm.sf(2.5)) ** independent, rtol=0.1)


def test_correction_across_tests_charges_for_independent_tests_alone():
    rng, p = np.random.default_rng(0), np.array([0.001, 0.01, 0.05])
    nulls = [FlipNull(rng.exponential(scale, 50_000)) for scale in (1, 10, 100)]
    np.testing.assert_allclose(across_tests(nulls)(p), 1 - (1 - p) ** 3, rtol=0.03)
    np.testing.assert_allclose(across_tests([nulls[0], FlipNull(2 * nulls[0].largest)])(p), p, rtol=0.03)


def test_the_largest_cluster_of_one_test_competes_with_the_largest_of_the_others():
    nulls = [FlipNull(np.roll(np.arange(99.0), shift)) for shift in range(10)]
    assert across_tests(nulls)(nulls[0](np.array([1000]))) == pytest.approx(0.11)


def test_a_cluster_passes_just_where_it_exceeds_the_critical_size():
    null, sizes = FlipNull(np.random.default_rng(0).poisson(8, 500).astype(float)), np.arange(30)
    np.testing.assert_array_equal(sizes > null.critical_size(0.05), null(sizes) < 0.05)


@pytest.mark.parametrize("sizes", [(15,), (12, 30)])
def test_skewed_effects_pass_the_threshold_no_more_often_than_they_should(sizes):
    voxels, group = Voxels(np.ones((100, 100, 30), bool), np.eye(4)), np.repeat(range(len(sizes)), sizes)
    model = GroupModel(np.eye(len(sizes))[group], np.array([1.0, -1][: len(sizes)]), group)
    fit = fit_group(model, np.random.default_rng(0).gamma(4, 1, (len(voxels), len(group))) - 4, voxels)
    plain, corrected, nominal = fit.estimate.z, skew_corrected_z(fit), 2 * stats.norm.sf(3.1)
    assert (np.abs(plain) > 3.1).mean() > 1.5 * nominal
    assert (np.abs(corrected) > 3.1).mean() < 1.2 * nominal
    assert (np.abs(corrected) <= np.abs(plain) + 1e-9).all()


@pytest.mark.parametrize(("lags", "runs"), [((1, 1), False), ((2.1, 2.1), False), ((2, 6), True), ((5, 5), True)])
def test_the_strict_test_needs_feedback_well_after_the_cue(lags, runs):
    trials = pd.DataFrame({"run": 1, "onset": 10.0 * np.arange(100)})
    trials["feedback_onset"] = trials["onset"] + np.random.default_rng(0).uniform(*lags, 100)
    assert (why_no_strict_test(trials, feedback_apart=True) is None) == runs


def test_a_model_that_misses_its_checks_is_told_what_to_try():
    checks = pd.DataFrame({"statistic": ["win_stay", "lose_shift", *["accuracy"] * 8], "observed": 0.5})
    checks = checks.assign(predicted=0.5, low=0.45, high=0.55)
    assert misfit_advice(checks, "delta", searched=False) is None
    checks.loc[0, "observed"] = 0.7
    advice = misfit_advice(checks, "delta", searched=False)
    assert ("staying after wins" in advice, "deltaStim" in advice, "reversals" in advice) == (True, True, False)
    assert "--learner" in misfit_advice(checks, "delta", searched=True)
