"""False positives of the first level on data without any effect."""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtri

from bids_prl.behavior.task import TaskFacts
from bids_prl.glm.first_level.default_designs import default_designs
from bids_prl.glm.first_level.design import Timing, design_matrix
from bids_prl.glm.first_level.regressors import events_of
from bids_prl.glm.first_level.run import fit_run
from bids_prl.glm.first_level.series import gather_series
from bids_prl.glm.voxels import Voxels

SCANS = [(121, 2.0), (330, 2.0), (800, 0.8)]

# Each is a sum of exponentially correlated parts: (share of variance, time constant in seconds).
NOISES = {
    "white": [(1.0, 0.0)],
    "AR(1)": [(1.0, 2.2)],
    "AR(1) + white": [(0.5, 6.0), (0.5, 0.0)],
    "two AR(1) + white": [(0.3, 12.0), (0.4, 1.5), (0.3, 0.0)],
}


def draw_noise(parts, voxels, volumes, tr, rng):
    total = np.zeros((volumes, voxels), np.float32)
    for share, seconds in parts:
        rho = np.exp(-tr / seconds) if seconds else 0.0
        innovations = rng.standard_normal((voxels, volumes), np.float32)
        innovations[:, 1:] *= np.sqrt(1 - rho**2)
        total += np.sqrt(share) * lfilter(np.float32([1]), np.float32([1, -rho]), innovations).T
    return total


def draw_trials(seconds, rng):
    """Jittered trials whose values drift slowly, as learned values do."""
    onset = 6 + np.cumsum(rng.uniform(3, 7, int(seconds)))
    onset = onset[onset < seconds - 12]
    outcome = (rng.random(len(onset)) < 0.65).astype(float)
    value = 0.5 + lfilter([0, 0.4], [1, -0.6], outcome - 0.5)
    return pd.DataFrame(
        {
            "onset": onset,
            "trial_type": np.where(outcome, "win", "loss"),
            "response_time": rng.uniform(0.4, 1.4, len(onset)),
            "feedback_onset": onset + rng.uniform(1.5, 3, len(onset)),
            "outcome": outcome,
            "chosen_value": value,
            "prediction_error": outcome - value,
        }
    )


def false_positives(volumes, tr, parts, repeats, noise="arma", side=32, seed=0):
    """Two-sided rates at 5% and 0.1%, by contrast, over `repeats` runs of 3 mm voxels smoothed at 6 mm."""
    rng = np.random.default_rng(seed)
    voxels, timing = Voxels(np.ones((side,) * 3, bool), np.diag([3.0, 3, 3, 1])), Timing(tr, volumes)
    rates = []
    for _ in range(repeats):
        data = 100 + draw_noise(parts, len(voxels), volumes, tr, rng)
        series = gather_series(map(voxels.unmask, data), volumes, voxels, 6.0)
        motion = pd.DataFrame(rng.normal(0, 0.02, (volumes, 6)).cumsum(axis=0)).add_prefix("motion")
        rates.append(false_positives_in(series, timing, motion, rng, noise))
    return pd.concat(rates).groupby("contrast").mean()


def false_positives_in(series, timing, nuisance, rng, noise="arma"):
    """Of the default designs, for one set of made-up trials."""
    trials, rates = draw_trials(timing.volumes * timing.repetition_time, rng), []
    for design in default_designs(TaskFacts(feedback_apart=True, response_time=0.9)).values():
        events = {name: events_of(r, trials, *timing.window) for name, r in design.regressors.items()}
        for name, estimate in fit_run(series, design_matrix(events, timing, nuisance), design.contrasts, noise).items():
            z = np.abs(estimate.z)
            rates.append((name, (z > -ndtri(0.025)).mean(), (z > -ndtri(0.0005)).mean()))
    return pd.DataFrame(rates, columns=["contrast", "5%", "0.1%"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--noise", default="arma")
    arguments = parser.parse_args()
    print("| Volumes | TR | Noise | At 5% | At 0.1% |\n|---|---|---|---|---|")
    for (volumes, tr), (name, parts) in product(SCANS, NOISES.items()):
        rates = 100 * false_positives(volumes, tr, parts, arguments.repeats, arguments.noise)
        low, high = rates.min(), rates.max()
        print(
            f"| {volumes} | {tr} s | {name} | {low['5%']:.1f} to {high['5%']:.1f}% | at most {high['0.1%']:.2f}% |",
            flush=True,
        )
