"""Which trials belong together, and which earlier choice each one can repeat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bids_prl.behavior.history import NONE
from bids_prl.runtime.jit import compiled

OFFERED, SEPARATOR = "offered_options", "|"  # a column of the trial table, and what joins the options in it


def group_numbers(trials: pd.DataFrame, *columns: str) -> np.ndarray:
    """Number the combinations of those of the columns that the table has, in order of appearance."""
    present = [column for column in columns if column in trials]
    if not present:
        return np.zeros(len(trials), int)
    return trials.groupby(present, sort=False, dropna=False).ngroup().to_numpy()


def previous(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's predecessor in its group, or NONE."""
    return pd.Series(values).groupby(groups).shift(fill_value=NONE).to_numpy()


def is_forced(trials: pd.DataFrame) -> np.ndarray:
    return (trials["trial_type"] == "forced").to_numpy() if "trial_type" in trials else np.zeros(len(trials), bool)


def free_choices(trials: pd.DataFrame) -> pd.DataFrame:
    return trials[trials["choice"].notna() & ~is_forced(trials)]


def last_repeatable(trials: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """For each answered trial, the position of its group's latest free choice that is on offer again, or NONE."""
    free = ~is_forced(trials)
    if OFFERED in trials:
        offers = Offers.of(trials, groups)
        return _latest(offers.on_offer, offers.chosen, free)
    positions = np.where(free, np.arange(len(trials)), NONE)
    return previous(pd.Series(positions).groupby(groups).cummax().to_numpy(), groups)


@dataclass(frozen=True)
class Offers:
    """Options that change from trial to trial. Each group has its own, which are numbered on in order of label."""

    on_offer: np.ndarray  # (trial, place); a shorter offer repeats its last
    chosen: np.ndarray  # (trial,)

    @classmethod
    def of(cls, answered: pd.DataFrame, groups: np.ndarray) -> "Offers":
        kind, kinds = pd.factorize(answered[OFFERED])
        places = pd.Series(kinds).str.split(SEPARATOR, regex=False, expand=True).ffill(axis=1).to_numpy()
        labels = pd.Index(np.unique(places))
        shown = labels.get_indexer(places.ravel()).reshape(places.shape)[kind]
        codes = groups[:, None] * len(labels) + np.column_stack([labels.get_indexer(answered["choice"]), shown])
        numbers = np.unique(codes, return_inverse=True)[1].reshape(codes.shape)
        return cls(numbers[:, 1:].copy(), numbers[:, 0].copy())

    def separated(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Options that never meet, even through others, are learned apart.

        Returns each trial's sequence, its choice within that, and what it offers, with shape (trial, option).
        """
        count, first = self.on_offer.max() + 1, self.chosen.repeat(self.on_offer.shape[1])
        meetings = coo_array((np.ones(len(first)), (first, self.on_offer.ravel())), (count, count))
        family = connected_components(meetings, directed=False)[1]
        rank = pd.Series(family).groupby(family).cumcount().to_numpy()
        offered = np.zeros((len(self.chosen), max(2, rank.max() + 1)), np.int8)
        np.put_along_axis(offered, rank[self.on_offer], 1, axis=1)
        return pd.factorize(family[self.chosen])[0], rank[self.chosen], offered


@compiled
def _latest(on_offer: np.ndarray, chosen: np.ndarray, free: np.ndarray) -> np.ndarray:
    chosen_at, latest = np.full(on_offer.size, NONE), np.full(len(chosen), NONE)
    for t in range(len(chosen)):
        for option in on_offer[t]:
            latest[t] = max(latest[t], chosen_at[option])
        if free[t]:
            chosen_at[chosen[t]] = t
    return latest
