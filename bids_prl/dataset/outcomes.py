"""Which outcomes are wins."""

import pandas as pd

from bids_prl.config.values import is_number, matches
from bids_prl.dataset.event_rows import EventRows
from bids_prl.errors import listed

_ENOUGH_TRIALS = 20
_HIGHER_WINS = "write higher_wins = true under [events], in place of `win` and `loss`"


def decode_wins(rows: EventRows, outcome: pd.Series, choice: pd.Series, context: pd.Series) -> pd.Series:
    """1 or 0 for each answered trial. `context` is empty text where there is none."""
    numbers = outcome.where(is_number(outcome)).astype(float)
    within_run = [outcome.index.get_level_values("file"), context]
    relative = _higher_of_two(numbers, [[context], within_run])
    if rows.events.higher_wins:
        rows.refuse(
            relative.isna(),
            "`higher_wins` needs two numbers as outcomes in each run and context. List `win` and `loss` instead.",
            outcome,
        )
        return relative
    stakes_differ = relative.notna().all() and (relative.groupby(numbers).nunique() > 1).any()
    cure = (
        f"Stakes differ between runs or contexts: if the higher of each two outcomes is the win, {_HIGHER_WINS}."
        if stakes_differ
        else "Under [events], list each as win = [...] or loss = [...], or in `missed`. "
        "For graded outcomes, write win = { above = 0 } or another bound."
    )
    wins = _as_declared(rows, outcome, cure)
    own = pd.DataFrame({"wins": wins, "outcomes": numbers, "choices": choice}).groupby(within_run).transform("nunique")
    long = wins.groupby(within_run).transform("size") >= _ENOUGH_TRIALS
    rows.refuse(
        long & (own["wins"] == 1) & (own["outcomes"] == 2) & (own["choices"] > 1) & (stakes_differ | ~wins),
        "both outcomes of this run and context count the same, so nothing could be learned there. "
        f"If the higher of the two is the win, {_HIGHER_WINS}. Otherwise leave these trials out with `rows`.",
        outcome,
    )
    return wins.astype(float)


def above_the_runs_mean(rewards: pd.Series) -> pd.Series:
    """Wins, where there are only amounts. They depend on no other run, so every job comes to the same."""
    by_run = rewards.groupby(level="file")
    varied = by_run.transform("nunique") > 1
    return (rewards > by_run.transform("mean").where(varied, 0)).astype(float)


def decode_forgone(
    rows: EventRows, forgone: pd.Series, outcome: pd.Series, wins: pd.Series, context: pd.Series
) -> pd.Series:
    """1 or 0 for each outcome that was shown and not received, as the same outcome counts where it is."""
    if rows.events.win:
        return _as_declared(rows, forgone, "Under [events], list each as win = [...] or loss = [...].").astype(float)
    decoded, file = (
        pd.Series(float("nan"), forgone.index),
        pd.Series(outcome.index.get_level_values("file"), outcome.index),
    )
    for keys in ([file, context], [context], []):
        known = wins.groupby([*keys, outcome.str.casefold()]).mean()
        wanted = [*(key[forgone.index] for key in keys), forgone.str.casefold()]
        found = known.reindex(pd.MultiIndex.from_arrays(wanted) if keys else wanted[0])
        decoded = decoded.fillna(found.set_axis(forgone.index))
    rows.refuse(
        ~decoded.isin([0, 1]),
        f"`forgone` is not coded as the outcomes are ({listed(outcome.unique())}). Under [events], `map` it to those "
        "or, for amounts, name the `reward` too.",
        forgone,
    )
    return decoded


def _higher_of_two(numbers: pd.Series, groupings: list[list[pd.Series | pd.Index]]) -> pd.Series:
    """From the first grouping in which a trial's group has two outcomes. A lone extreme speaks for itself."""
    higher = pd.Series(float("nan"), numbers.index)
    for keys in groupings:
        grouped = numbers.groupby(keys)
        kinds = grouped.transform("nunique")
        higher = higher.fillna((numbers == grouped.transform("max")).where(kinds == 2).astype(float))
    lone = (kinds == 1) & numbers.isin([numbers.min(), numbers.max()])
    extreme = (numbers == numbers.max()).astype(float).where(lone)
    return higher.fillna(extreme).where(numbers.notna())


def _as_declared(rows: EventRows, outcome: pd.Series, cure: str) -> pd.Series:
    win, loss = rows.events.win, rows.events.loss
    values = pd.Series(sorted(outcome.unique()), dtype="str")
    if not win and len(values) == 2 and is_number(values).all() and (positive := values.astype(float) > 0).sum() == 1:
        win, loss = tuple(values[positive]), tuple(values[~positive])
    wins = matches(outcome, win or ("win",))
    losses = matches(outcome, loss or ("loss",)) if loss or not win else is_number(outcome) & ~wins
    rows.refuse(
        wins & losses, "this outcome is both a win and a loss. Correct `win` or `loss` under [events].", outcome
    )
    counts = outcome.value_counts()
    rarest = counts[counts.index.isin(outcome[~wins & ~losses])].index[-1:]
    rows.refuse(
        outcome.isin(rarest), f"the outcomes are {listed(values)}, and it is not known which are wins. {cure}", outcome
    )
    return wins
