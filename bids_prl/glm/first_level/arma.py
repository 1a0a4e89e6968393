"""ARMA(1,1) noise, with correlation `lag1 * decay ** (k - 1)` at lag k: exact whitening, and a grid of candidates."""

import numpy as np
from nilearn.glm import OLSModel
from scipy import fft

from bids_prl.runtime.jit import compiled

_DECAYS = [0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.675, 0.75, 0.8, 0.85, 0.89, 0.92, 0.95]
_LAG1S = np.arange(-15, 48) / 50

# (decay, lag1). Outside these bounds no process has such correlations. White noise is listed once.
GRID = np.array([(a, r) for a in _DECAYS for r in _LAG1S if abs(r - a / 2) < 0.485 and (r != 0 or a == 0)])


class ArmaModel(OLSModel):
    """nilearn's regression, by generalised least squares."""

    def __init__(self, design: np.ndarray, decay: float, lag1: float) -> None:
        self.decay, self.lag1 = decay, lag1
        super().__init__(design)

    def whiten(self, X: np.ndarray) -> np.ndarray:
        return _whiten(np.array(X, float, order="C"), self.decay, self.lag1)


@compiled(fastmath={"contract"})
def _whiten(series: np.ndarray, decay: float, lag1: float) -> np.ndarray:
    """In place, down the rows. y[t] - decay * y[t - 1] has a tridiagonal covariance: undo its Cholesky factor."""
    variance, covariance = 1 + decay**2 - 2 * decay * lag1, lag1 - decay
    before, diagonal = series[0].copy(), 1.0
    for t in range(1, len(series)):
        below = covariance / diagonal
        diagonal = np.sqrt(variance - below**2)
        row, whitened, scale = series[t], series[t - 1], 1 / diagonal
        for i in range(len(row)):
            value = row[i]
            row[i] = (value - decay * before[i] - below * whitened[i]) * scale
            before[i] = value
    return series


def expected_autocorrelations(basis: np.ndarray, lags: int) -> np.ndarray:
    """What each point of GRID leaves in least-squares residuals, shape (grid point, lag).

    `basis` is an orthonormal basis Q of the design. With R = I - QQ' and S the shift by k, the expected lag-k product
    is trace(RSR V). V is Toeplitz, so only the diagonal sums of RSR matter, and those are cross-correlations.
    """
    count = len(basis)
    spectrum = fft.rfft(basis, 2 * count, axis=0).conj()
    sums = np.zeros((lags + 1, count))
    for k in range(lags + 1):
        earlier, later = np.pad(basis[k:], ((0, k), (0, 0))), np.pad(basis[: count - k], ((k, 0), (0, 0)))
        partner = later + earlier - basis @ (basis.T @ earlier)
        cross = (fft.rfft(partner, 2 * count, axis=0) * spectrum).real.sum(axis=1)
        sums[k] = -2 * fft.irfft(cross)[:count]
        sums[k, 0] /= 2
        sums[k, k] += count - k
    decays, which = np.unique(GRID[:, 0], return_inverse=True)
    products = sums[:, 0] + GRID[:, 1:] * (decays[:, None] ** np.arange(count - 1) @ sums[:, 1:].T)[which]
    return products[:, 1:] / products[:, :1]
