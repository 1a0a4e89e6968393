"""Whether a session shows any learning.

The learners are a fixed grid of delta rules, with and without learning about the other option. They are not the study's
models, so that the answer is known before any fit, and depends on that session alone.
"""

import numpy as np
import pandas as pd
from scipy.special import logsumexp, xlogy

from bids_prl.behavior.choices import Reset
from bids_prl.behavior.rewards import REWARD
from bids_prl.behavior.sequences import OFFERED, Offers, group_numbers, is_forced
from bids_prl.runtime.jit import compiled

_RATES = np.array([0.03, 0.07, 0.15, 0.3, 0.5, 0.75, 1.0])
_TEMPERATURES = 7  # beta is 1, 2, 4, ...
_LAPSE = 0.02
_CLEARLY = 2.0  # standard errors


def learning_evidence(trials: pd.DataFrame, reset: Reset = "run") -> pd.DataFrame:
    """Each session's `learning`: the learners' log evidence, less the log likelihood of chance or a fixed choice.

    For someone who chooses at random, the lead exceeds x with probability under exp(-x).
    """
    answered = trials[trials["choice"].notna()]
    keys = list(answered.filter(["participant_id", "session"]))
    if answered.empty:
        return answered[keys].assign(learning=np.nan)
    session, choice = group_numbers(answered, *keys), pd.factorize(answered["choice"])[0]
    sequence = group_numbers(answered, *keys, "context", *(["run"] if reset == "run" else []))
    if OFFERED in answered:
        sequence, option, offered = Offers.of(answered, sequence).separated()
    else:
        option = pd.Series(choice).groupby(sequence).rank("dense").to_numpy(np.int64) - 1
        offered = np.ones((len(option), max(2, option.max() + 1)), np.int8)
    order, free = np.argsort(sequence, kind="stable"), ~is_forced(answered)
    rewards = answered.get(REWARD, answered["outcome"]).to_numpy(float)
    grid = _log_likelihoods(*(each[order] for each in (session, sequence, option, offered, free, rewards)), _RATES)
    learners = logsumexp(grid, axis=(1, 2, 3)) - np.log(np.prod(grid.shape[1:]))
    if offered.all() and free.all():
        lead = learners - _fixed_choice(session, sequence, choice, np.nan_to_num(rewards, nan=0.5), offered.shape[1])
    else:
        lead = learners + np.bincount(session, free * np.log(offered.sum(axis=1)))
    return answered[keys].drop_duplicates().assign(learning=lead)


def _fixed_choice(
    session: np.ndarray, sequence: np.ndarray, choice: np.ndarray, wins: np.ndarray, options: int
) -> np.ndarray:
    """The log likelihood of chance, or of a preference that is kept all session.

    To prefer the option that clearly pays more, or another one in each of several pairs, is what learning looks like
    where nothing reverses. Such a preference counts only for someone who never tried anything else.
    """
    trials, counts = np.bincount(session), pd.crosstab(session, choice).to_numpy()
    preference = xlogy(counts, counts / trials[:, None]).sum(axis=1)
    preferred = choice == counts.argmax(axis=1)[session]
    centred = [values - (np.bincount(session, values) / trials)[session] for values in (1.0 * preferred, wins)]
    covariance, *squares = (np.bincount(session, centred[a] * centred[b]) for a, b in ((0, 1), (0, 0), (1, 1)))
    earned = covariance * np.sqrt(trials) > _CLEARLY * np.sqrt(squares[0] * squares[1])
    fixed = np.where(earned | (np.count_nonzero(counts, axis=1) > options), -trials * np.log(options), preference)
    explored = pd.Series(choice).groupby([session, sequence]).nunique().groupby(level=0).max() > 1
    return np.where(explored, fixed, 0.0)


@compiled
def _log_likelihoods(
    session: np.ndarray,
    sequence: np.ndarray,
    option: np.ndarray,
    offered: np.ndarray,
    free: np.ndarray,
    rewards: np.ndarray,
    rates: np.ndarray,
) -> np.ndarray:
    """Shape (session, counterfactual, rate, beta). Trials come sequence after sequence."""
    result, options = np.zeros((session.max() + 1, 2, len(rates), _TEMPERATURES)), offered.shape[1]
    values, odds = np.empty(options), np.empty(options)
    for counterfactual in range(2):
        for r, rate in enumerate(rates):
            for t in range(len(option)):
                if t == 0 or sequence[t] != sequence[t - 1]:
                    values[:] = 0.5
                for k in range(options):
                    odds[k] = np.exp(values[k] - values[option[t]]) if offered[t, k] else 0.0
                chance = _LAPSE / offered[t].sum()
                for b in range(_TEMPERATURES if free[t] else 0):
                    result[session[t], counterfactual, r, b] += np.log(chance + (1 - _LAPSE) / odds.sum())
                    odds *= odds
                for k in range(options if np.isfinite(rewards[t]) else 0):
                    if k == option[t]:
                        values[k] += rate * (rewards[t] - values[k])
                    elif counterfactual and offered[t, k]:
                        values[k] += rate * (1 - rewards[t] - values[k])
    return result
