"""Where each trial lies between reversals of the better option."""

import numpy as np
import pandas as pd

from bids_prl.behavior.history import NONE
from bids_prl.behavior.sequences import OFFERED, free_choices, group_numbers, previous


def stages_of(trials: pd.DataFrame) -> pd.DataFrame:
    """One row for each answered trial with a known `best`, under the trial's own index.

    A stage is a stretch of one run and context in which the better option stays the same. `position` counts from 0
    within it and `remaining` down to 0. `reversed` says whether it ends in a reversal, and not with the run.
    """
    known = free_choices(trials).dropna(subset="best")
    sequence = group_numbers(known, "participant_id", "session", "run", "context", OFFERED)
    order = np.argsort(sequence, kind="stable")
    known, sequence = known.iloc[order], sequence[order]
    choice, best = pd.factorize(pd.concat([known["choice"], known["best"]]))[0].reshape(2, -1)
    before = previous(best, sequence)
    starts = np.flatnonzero(best != before)
    lengths = np.diff(starts, append=len(best))
    stage = np.arange(len(starts)).repeat(lengths)
    position = np.arange(len(best)) - starts[stage]
    columns = {
        "stage": stage,
        "position": position,
        "remaining": lengths[stage] - 1 - position,
        "follows_reversal": (before[starts] != NONE)[stage],
        "reversed": np.append(before[starts][1:] != NONE, False)[stage],
        "correct": choice == best,
        "chose_old_best": choice == before[starts][stage],
    }
    return pd.DataFrame(columns, known.index)


def reversal_events(trials: pd.DataFrame, criterion: int) -> pd.DataFrame:
    """Trial-wise scores, whose sums and means are the measures of Lesage et al. (eTable 2)."""
    stages = stages_of(trials)
    stage, lost = stages["stage"], trials["outcome"][stages.index] == 0
    errors = (~stages["correct"]).groupby(stage).cumsum()
    reached = stages["correct"].groupby([stage, errors]).cumsum() == criterion
    times_reached = reached.groupby(stage).cumsum()
    ends = stages["reversed"] & (stages["remaining"] == 0)
    unbroken = stages["chose_old_best"].groupby(stage).cummin()
    return pd.DataFrame(
        {
            "accuracy": stages["correct"],
            "reversals": ends,
            "failed_reversals": ends & (times_reached == 0),
            "trials_to_criterion": (stages["position"] + 1).where(reached & (times_reached == 1)),
            "perseverative_errors": unbroken & (lost.groupby(stage).cumsum() - lost >= 2),
        },
        dtype=float,
    )
