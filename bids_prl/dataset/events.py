"""Events files as one trial table, refusing values that would parse cleanly and mean something else."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import MODEL_VALUES
from bids_prl.dataset.event_rows import EventRows
from bids_prl.dataset.tables import Table, is_among, is_number
from bids_prl.errors import DataError, UsageError, listed
from bids_prl.exclusions import Exclusion
from bids_prl.study import Events

_RESERVED = {"participant_id", "session", "run", *MODEL_VALUES}
_LONGEST_WAIT = 60.0  # seconds, for a typical response or feedback
_RARE_SHARE = 0.15  # of an even share of choices


def decode_trials(
    tables: Sequence[Table], sources: pd.DataFrame, events: Events
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """One row a trial, in the order of the tables and then of onsets.

    `sources` gives each table's participant_id, run and perhaps session.
    """
    rows = EventRows(tables, events)
    choice, outcome = rows.text(events.choice), rows.text(events.outcome)
    responded = choice.notna()
    for column, values in events.missed.items():
        responded &= ~is_among(rows.trials[column], values)
    answered = responded & outcome.notna()
    if not answered.any():
        raise DataError(
            f"{tables[0].path}: no trial here or elsewhere has both a choice and an outcome. Check [events]."
        )

    fields = _times(rows, answered) | _labels(rows, choice.where(answered))
    fields["outcome"] = _wins(rows, outcome[answered]).reindex(answered.index)
    fields["trial_type"] = fields["outcome"].map({1: "win", 0: "loss"}).fillna("missed")
    for name in events.keep:
        if name in {*fields, *events.columns, *_RESERVED} or name.startswith("cohort_"):
            raise UsageError(f"`keep` under [events] lists {name}, which the trial table has already. Remove it.")
        cells = rows.trials[name]
        fields[name] = cells.astype(float) if is_number(cells.dropna()).all() else cells
    _check_options(rows, pd.DataFrame(fields)[answered])

    file = rows.trials.index.get_level_values("file")
    leading = {name: fields.pop(name) for name in ("onset", "duration", "trial_type", "choice", "outcome")}
    table = pd.DataFrame(leading | {name: values for name, values in fields.items() if values.notna().any()})
    trials = pd.concat([sources.iloc[file].set_axis(table.index), table], axis=1)
    unscored = (responded & ~answered).groupby(file).sum()
    exclusions = [
        Exclusion(
            sources["participant_id"][i],
            "behavior",
            f"{count} trials of {str(sources['run'][i]).rpartition('/')[2]}",
            "a choice without an outcome counts as missed",
        )
        for i, count in unscored[unscored > 0].items()
    ]
    return trials.iloc[np.lexsort([trials["onset"], file])].reset_index(drop=True), exclusions


def _times(rows: EventRows, answered: pd.Series) -> dict[str, pd.Series]:
    events = rows.events
    onset = rows.seconds(events.onset)
    rows.refuse(onset.isna(), "the trial has no onset. Give one, or keep only trials with `rows` under [events].")
    times = {"onset": onset, "duration": rows.seconds(events.duration) if events.duration else onset * np.nan}
    for name, field in (("response_time", events.response_time), ("feedback_onset", events.feedback_onset)):
        if field is None:
            continue
        values = rows.seconds(field, only=answered)
        wait = values if name == "response_time" or field.after_onset else values - onset
        example = f'Under [events], write {name} = {{ column = "{field.column}", '
        cure = "after_onset = true } if it counts from the onset, or " if name == "feedback_onset" else ""
        rows.refuse(wait < -1e-3, f"{name} precedes the onset. {example}{cure}missing = [...] }} for a code.", values)
        typical = wait.groupby("file").transform("median")
        rows.refuse(
            typical > _LONGEST_WAIT, f'{name} is minutes late. {example}unit = "ms" }} for milliseconds.', values
        )
        times[name] = onset + wait if name == "feedback_onset" else wait
    return times


def _labels(rows: EventRows, choice: pd.Series) -> dict[str, pd.Series]:
    events, answered = rows.events, choice.notna()
    labels = {name: rows.text(field) for name, field in events.columns.items() if name in ("side", "best", "context")}
    labels["choice"] = _one_spelling(choice, choice)
    if "side" in labels:
        labels["side"] = labels["side"].where(answered).str.lower()
    if "context" in labels and labels["context"].notna().any():
        rows.refuse(answered & labels["context"].isna(), "the trial has no context. Give one, or set context = false.")
        labels["context"] = _one_spelling(labels["context"], labels["context"])
    if "best" in labels and labels["best"].notna().any():
        labels["best"] = best = _one_spelling(labels["best"], labels["choice"])
        if not best.isin(labels["choice"].dropna()).any():
            cure = "Translate it with `map`, or set best = false under [events]."
            rows.refuse(
                best.notna(), f"best is not coded as choice is ({listed(choice.dropna().unique())}). {cure}", best
            )
    return labels


def _one_spelling(values: pd.Series, reference: pd.Series) -> pd.Series:
    """Words that differ only in case take their commonest spelling in `reference`."""
    spellings = {word.casefold(): word for word in reversed(reference.value_counts().index)}
    return values.str.casefold().map(spellings).astype("str").fillna(values)


def _wins(rows: EventRows, outcome: pd.Series) -> pd.Series:
    win, loss = rows.events.win, rows.events.loss
    values = pd.Series(sorted(outcome.unique()), dtype="str")
    if not win and len(values) == 2 and is_number(values).all() and (positive := values.astype(float) > 0).sum() == 1:
        win, loss = tuple(values[positive]), tuple(values[~positive])
    wins, losses = is_among(outcome, win or ["win"]), is_among(outcome, loss or ["loss"])
    counts = outcome.value_counts()
    rarest = counts[counts.index.isin(outcome[~wins & ~losses])].index[-1:]
    rows.refuse(
        outcome.isin(rarest),
        f"the outcomes are {listed(values)}, and it is not known which are wins. "
        "Under [events], list each as win = [...] or loss = [...], or in `missed`.",
        outcome,
    )
    return wins.astype(float)


def _check_options(rows: EventRows, answered: pd.DataFrame) -> None:
    """An undeclared code for a miss would otherwise become one more option."""
    events, choice = rows.events, answered["choice"]
    cure = f'If it marks a miss, write missed = {{ "{events.choice.column}" = [...] }} under [events]'
    if events.options:
        rows.refuse(~is_among(choice, events.options), f"this choice is not among `options`. {cure}.", choice)
        return
    context = answered["context"].fillna("") if "context" in answered else pd.Series("", answered.index)
    offered = choice.groupby([answered.index.get_level_values("file"), context]).transform("nunique")
    by_option = answered["outcome"].groupby([context, choice])
    rare = by_option.transform("size") < _RARE_SHARE * choice.groupby(context).transform("size") / choice.groupby(
        context
    ).transform("nunique")
    rows.refuse(
        (offered > 2) & (rare | (by_option.transform("sum") == 0)),
        f"this choice is rarely made or never rewarded. {cure}; if it is a real option, list them all as `options`.",
        choice,
    )
