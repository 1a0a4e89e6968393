import arviz
import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from bids_prl.fitting.checks.convergence import hdi, rhat_and_ess, tail_ess


def test_rhat_and_ess_match_arviz():
    noise = np.random.default_rng(0).standard_normal((4, 1000, 6))
    draws = np.stack(
        [lfilter([1], [1, -rho], noise[..., i]) for i, rho in enumerate([0, 0.5, 0.9, -0.3, 0, 0])], axis=2
    )
    draws[0, :, 4] += 1  # one chain elsewhere
    draws[0, :, 5] *= 3  # one chain wider
    rhat, ess = rhat_and_ess(draws)
    np.testing.assert_allclose(rhat, [arviz.rhat(draws[..., i]) for i in range(6)], rtol=1e-4)
    np.testing.assert_allclose(ess, [arviz.ess(draws[..., i]) for i in range(6)], rtol=0.03)
    np.testing.assert_allclose(tail_ess(draws), [arviz.ess(draws[..., i], method="tail") for i in range(6)], rtol=0.03)
    assert (rhat[4:] > 1.05).all()


def test_hdi_of_a_skewed_distribution_starts_at_its_mode():
    low, high = hdi(stats.expon.ppf(np.linspace(0, 1, 100_000, endpoint=False)), 0.95)
    assert (low, high) == pytest.approx((0, -np.log(0.05)), abs=1e-3)
