"""Events files as one trial table, refusing values that would parse cleanly and mean something else."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import MODEL_VALUES
from bids_prl.dataset.event_rows import EventRows
from bids_prl.dataset.plausibility import check_options
from bids_prl.dataset.tables import Table
from bids_prl.errors import DataError, UsageError, listed
from bids_prl.event_options import Events
from bids_prl.exclusions import Exclusion
from bids_prl.values import is_number, matches

_RESERVED = {"participant_id", "session", "run", *MODEL_VALUES}
_LONGEST_WAIT = 60.0  # seconds, for a typical response or feedback
_SLOWEST_PACE = 180.0  # seconds, between typical trials


def decode_trials(
    tables: Sequence[Table], sources: pd.DataFrame, events: Events
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """One row a trial, in the order of the tables and then of onsets.

    `sources` gives each table's participant_id, run and perhaps session.
    """
    rows = EventRows(tables, events)
    choice, outcome = rows.text(events.choice), rows.text(events.outcome)
    responded, file = choice.notna(), rows.trials.index.get_level_values("file")
    for column, values in events.missed.items():
        responded &= ~matches(rows.trials[column], values)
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
    check_options(rows, pd.DataFrame(fields)[answered])

    leading = {name: fields.pop(name) for name in ("onset", "duration", "trial_type", "choice", "outcome")}
    table = pd.DataFrame(leading | {name: values for name, values in fields.items() if values.notna().any()})
    trials = pd.concat([sources.iloc[file].set_axis(table.index), table], axis=1).iloc[
        np.lexsort([table["onset"], file])
    ]
    unscored, scored = ((mask.groupby(file).sum()) for mask in (responded & ~answered, answered))
    exclusions = []
    for i, count in unscored[unscored > 0].items():
        reason = "a choice without an outcome counts as missed" if scored[i] else "the run gives no feedback"
        item = f"{count} trial{'s' * (count > 1)} of {str(sources['run'][i]).rpartition('/')[2]}"
        exclusions.append(Exclusion(sources["participant_id"][i], "behavior", item, reason))
    test_runs = unscored.index[(unscored > 0) & (scored == 0)]
    return trials.drop(test_runs, level="file").reset_index(drop=True), exclusions


def _times(rows: EventRows, answered: pd.Series) -> dict[str, pd.Series]:
    events, nothing = rows.events, pd.Series(np.nan, answered.index)
    onset = rows.seconds(events.onset) if events.onset else nothing
    timed = onset.notna().groupby("file").transform("any")
    rows.refuse(
        timed & onset.isna(), "the trial has no onset. Give one, or keep only trials with `rows` under [events]."
    )
    pace = onset.sort_values().groupby("file").diff().groupby("file").transform("median").reindex(onset.index)
    rows.refuse(
        pace > _SLOWEST_PACE,
        'trials are minutes apart. For milliseconds, write onset = { column = "onset", unit = "ms" } under [events].',
        onset,
    )
    times = {"onset": onset, "duration": rows.seconds(events.duration) if events.duration else nothing}
    for name, field in (("response_time", events.response_time), ("feedback_onset", events.feedback_onset)):
        if field is None:
            continue
        values = rows.seconds(field, only=answered)
        on_the_clock = name == "feedback_onset" or (events.onset is not None and field.column == events.onset.column)
        wait = values - onset if (on_the_clock if field.after_onset is None else not field.after_onset) else values
        example = f'Under [events], write {name} = {{ column = "{field.column[0]}", '
        cure = "after_onset = true } if it counts from the onset, or " if name == "feedback_onset" else ""
        rows.refuse(wait < -1e-3, f"{name} precedes the onset. {example}{cure}missing = [...] }} for a code.", values)
        typical = wait.groupby("file").transform("median")
        rows.refuse(
            typical > _LONGEST_WAIT, f'{name} is minutes late. {example}unit = "ms" }} for milliseconds.', values
        )
        times[name] = (onset + wait if name == "feedback_onset" else wait).round(9)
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
    wins = matches(outcome, win or ("win",))
    losses = matches(outcome, loss or ("loss",)) if loss or not win else is_number(outcome) & ~wins
    rows.refuse(
        wins & losses, "this outcome is both a win and a loss. Correct `win` or `loss` under [events].", outcome
    )
    counts = outcome.value_counts()
    rarest = counts[counts.index.isin(outcome[~wins & ~losses])].index[-1:]
    rows.refuse(
        outcome.isin(rarest),
        f"the outcomes are {listed(values)}, and it is not known which are wins. "
        "Under [events], list each as win = [...] or loss = [...], or in `missed`. "
        "For graded outcomes, write win = { above = 0 } or another bound.",
        outcome,
    )
    return wins.astype(float)
