"""Sessions in which a person seems not to have done the task (Lesage et al., eAppendix 2.3)."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

_ALPHA = 0.05
_FEW_REVERSALS = 3


def engagement_flags(measures: pd.DataFrame, options: int, max_failed: int | None = None) -> pd.Series:
    """Why each row of `measure` is suspect, or n/a. Each flag depends on that session alone."""
    counts = measures.select_dtypes("number").astype(float)
    stays = np.rint(counts["win_stay"].fillna(0) * counts["after_win"])
    at_chance = bdtrc(stays - 1, counts["after_win"].astype(int), 1 / options) > _ALPHA
    flags = pd.Series(np.where(at_chance, "win-stay is not above chance", ""), measures.index)
    if "failed_reversals" in counts:
        limit = np.maximum(counts["reversals"] / 2, _FEW_REVERSALS) if max_failed is None else max_failed
        flags = flags.mask(counts["failed_reversals"] > limit, flags + "; too many failed reversals")
    return flags.str.removeprefix("; ").replace("", None)


def disengaged(measures: pd.DataFrame, flags: pd.Series) -> pd.Series:
    """Reasons to leave rows out: a flagged session, and all sessions of a person who is flagged in most."""
    mostly = flags.notna().groupby(measures["participant_id"]).transform("mean") > 0.5
    return flags.mask(mostly & flags.isna(), "most of their sessions are flagged")
