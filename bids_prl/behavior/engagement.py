"""Sessions in which a person seems not to have done the task."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bids_prl.behavior.flags import Flag, above

_ALPHA = 0.05
_FEW_REVERSALS = 3
_MANY_MISSED = 0.25
_LEAST_TRIALS = 20
_LONGEST_WITHOUT_WIN = 19
_REASONS = {
    "not_learning": "no learner predicts their choices better than chance or a fixed choice",
    "win_stay": "win-stay is not above chance",
    "failed_reversals": "too many failed reversals",
}


def session_names(table: pd.DataFrame) -> pd.Series:
    names = table["participant_id"].astype("str")
    return names.str.cat(table["session"].astype("str"), sep="_").fillna(names) if "session" in table else names


def engagement_flags(measures: pd.DataFrame, options: int, lesage: bool, max_failed: int | None) -> Iterator[Flag]:
    """From `measure`, with `learning`. Lesage's rule is in their eAppendix 2.3. A flag depends on its session alone."""
    counts = measures.select_dtypes("number").astype(float).set_axis(session_names(measures))
    for person, (session, row) in zip(measures["participant_id"], counts.iterrows(), strict=True):
        limit: float | None = max_failed
        if lesage:
            stays = round(np.nan_to_num(row["win_stay"]) * row["after_win"])
            yield from above(person, "win_stay", bdtrc(stays - 1, int(row["after_win"]), 1 / options), _ALPHA, session)
            limit = max(row.get("reversals", 0) / 2, _FEW_REVERSALS) if limit is None else limit
        elif row["learning"] <= 0:
            yield Flag(person, "not_learning", row["learning"], 0, session)
        if limit is not None:
            yield from above(person, "failed_reversals", row.get("failed_reversals"), limit, session)


def gap_flags(trials: pd.DataFrame, measures: pd.DataFrame) -> Iterator[Flag]:
    """Of choices that are missing, or can have taught nothing."""
    for session, row in zip(session_names(measures), measures.itertuples(), strict=True):
        yield from above(row.participant_id, "missed", row.missed / row.trials, _MANY_MISSED, session)
        if (answered := row.trials - row.missed) < _LEAST_TRIALS:
            yield Flag(row.participant_id, "few_trials", answered, _LEAST_TRIALS, session)
    keys = list(trials.filter(["participant_id", "run", "context"]))
    outcomes = trials.groupby(keys, dropna=False)["outcome"].agg(["sum", "count"]).query("sum == 0")["count"]
    for (person, run, *context), count in outcomes.items():
        item = ", ".join([str(run).rpartition("/")[2], *(str(name) for name in context if pd.notna(name))])
        yield from above(person, "no_wins", count, _LONGEST_WITHOUT_WIN, item)


def engagement_reasons(measures: pd.DataFrame, flags: list[Flag]) -> pd.Series:
    """Why each row is suspect, or n/a."""
    reasons = pd.Series([_REASONS[flag.flag] for flag in flags], [flag.item for flag in flags], dtype="str")
    return session_names(measures).map(reasons.groupby(level=0).agg("; ".join)).astype("str")


def disengaged(measures: pd.DataFrame, reasons: pd.Series) -> pd.Series:
    """Reasons to leave rows out: a flagged session, and all sessions of a person who is flagged in most."""
    mostly = reasons.notna().groupby(measures["participant_id"]).transform("mean") > 0.5
    return reasons.mask(mostly & reasons.isna(), "most of their sessions are flagged")
