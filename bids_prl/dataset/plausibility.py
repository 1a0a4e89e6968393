"""Trials that parse cleanly and still cannot be what the study means."""

import pandas as pd
from scipy.special import stdtrit

from bids_prl.behavior.measures import transitions
from bids_prl.dataset.event_rows import EventRows
from bids_prl.errors import DataError, listed
from bids_prl.values import matches

MAX_OPTIONS = 16
MAX_TRIALS = 100_000  # of one person

_RARE_SHARE = 0.15  # of an even share of choices
_LEAST_WIN_STAY = 0.55
_LEAST_GAIN = 0.08  # in staying, after a win rather than a loss
_LEAST_PEOPLE = 3


def check_options(rows: EventRows, answered: pd.DataFrame) -> None:
    """An undeclared code for a miss would otherwise become one more option."""
    events, choice = rows.events, answered["choice"]
    context = answered["context"].fillna("") if "context" in answered else pd.Series("", answered.index)
    offered = choice.groupby([answered.index.get_level_values("file"), context]).transform("nunique")
    rows.refuse(
        offered > MAX_OPTIONS,
        f"{events.choice.name} has over {MAX_OPTIONS} values in this file, which is the limit for options. "
        "Check `choice` under [events], and name a `context` where the stimuli change.",
    )
    _check_contexts(rows, choice, context)
    cure = (
        f'If it marks a miss, write choice = {{ column = "{events.choice.column[0]}", missing = [...] }} under [events]'
    )
    if events.options:
        rows.refuse(~matches(choice, events.options), f"this choice is not among `options`. {cure}.", choice)
        return
    by_option, by_context = answered["outcome"].groupby([context, choice]), choice.groupby(context)
    rare = by_option.transform("size") < _RARE_SHARE * by_context.transform("size") / by_context.transform("nunique")
    rows.refuse(
        (offered > 2) & (rare | (by_option.transform("sum") == 0)),
        f"this choice is rarely made or never rewarded. {cure}; if it is a real option, list them all as `options`.",
        choice,
    )


def _check_contexts(rows: EventRows, choice: pd.Series, context: pd.Series) -> None:
    """Where contexts spell out their options, two with the same letters are one pair in either order."""
    offers = choice.groupby(context).unique()
    if all(option in name for name, options in offers.items() for option in options):
        first = {"".join(sorted(name)): name for name in reversed(offers.index)}
        twins = [name for name in offers.index if first["".join(sorted(name))] != name]
        cure = 'Under [events], write context = { column = "NAME", unordered = true }.'
        rows.refuse(context.isin(twins), f"this pair also comes in the other order. {cure}", context)


def check_size(trials: pd.DataFrame, source: object) -> None:
    counts = trials["participant_id"].value_counts()
    if counts.max() > MAX_TRIALS:
        raise DataError(
            f"{source}: {listed(counts.index[counts > MAX_TRIALS])} has {counts.max():,} trials, and the limit is "
            f"{MAX_TRIALS:,}. If the rows are samples and not trials, choose the trials with `rows` under [events]."
        )


def check_learning(trials: pd.DataFrame, source: object) -> None:
    """Stop where the cohort is, with 95% confidence, hardly more likely to stay after a win than otherwise."""
    steps = transitions(trials.reset_index(drop=True))
    person = trials["participant_id"].to_numpy()[steps.index]
    stays = steps.groupby([person, "last_outcome"])["stayed"].mean().unstack().reindex(columns=[0, 1]).dropna()
    if len(stays) < _LEAST_PEOPLE:
        return

    def at_most(values: pd.Series) -> float:
        return values.mean() + stdtrit(len(values) - 1, 0.95) * values.sem()

    if at_most(stays[1]) < _LEAST_WIN_STAY or at_most(stays[1] - stays[0]) < _LEAST_GAIN:
        raise DataError(
            f"{source}: choices look unrelated to outcomes. People repeat {stays[1].mean():.0%} of their choices after "
            f"a win and {stays[0].mean():.0%} after a loss. Likely causes: `choice` is the side or button, and not the "
            "stimulus; several pairs are interleaved, and `context` is not named; or wins and losses are swapped. "
            "If this is expected, write expect_unrelated = true under [events]."
        )
