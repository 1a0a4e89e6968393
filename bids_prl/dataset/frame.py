"""A user's DataFrame, read by the same rules as events files."""

from pathlib import Path

import numpy as np
import pandas as pd

from bids_prl.behavior.cohort import Cohort
from bids_prl.behavior.exclusions import Exclusion, announce
from bids_prl.behavior.task import TaskFacts, set_forced_trials_apart
from bids_prl.config.events import Events, named
from bids_prl.config.study import CohortOptions
from bids_prl.dataset.events import decode_trials
from bids_prl.dataset.plausibility import check_learning, check_size
from bids_prl.dataset.tables import Table
from bids_prl.dataset.variables import as_label, checked_column
from bids_prl.errors import DataError, listed, suggestion

_ALIASES = {"subjID": "participant_id", "block": "run"}  # hBayesDM's names
_ROW = "place in the data"  # stands in for onsets


def read_frame(data: pd.DataFrame, events: Events, options: CohortOptions) -> tuple[pd.DataFrame, Cohort]:
    """The trials keep the data's index, and have their position in it as `row`."""
    index = data.index
    data = data.assign(**{new: data[old] for old, new in _ALIASES.items() if old in data and new not in data})
    data = data.reset_index(drop=True).assign(
        run=lambda table: table.get("run", 1), **{_ROW: np.arange(len(data)) / len(data)}
    )
    keys = ["participant_id", *data.filter(["session"]), "run"]
    _require(data, keys)
    if data.empty or data[keys].isna().any(axis=None):
        raise DataError(f"data: every row needs {listed(keys)}, and there must be rows.")
    runs = data.groupby(keys, sort=False, observed=True)
    if "trial" in data and not runs["trial"].is_monotonic_increasing.all():
        raise DataError("data: `trial` goes down within a run. Sort the rows by time, or add a `run` column.")

    cells = data.astype("str").fillna("n/a").to_numpy()
    header, members = list(map(str, data.columns)), sorted(runs.indices.values(), key=min)
    tables = [Table(Path("data"), header, list(map(tuple, cells[rows])), rows.tolist()) for rows in members]
    sources = data[keys].iloc[[rows[0] for rows in members]].reset_index(drop=True)
    untimed = {"onset": named(_ROW), "duration": None, "feedback_onset": None, "response_time": None}
    trials, exclusions = decode_trials(tables, sources, events.model_copy(update=untimed))
    check_size(trials, "data")
    trials, forced = set_forced_trials_apart(trials, TaskFacts.of(trials).forced_contexts)
    if not events.expect_unrelated:
        check_learning(trials, "data")
    rows = (trials.pop("onset") * len(data)).round().astype(int)
    silent = trials.groupby("participant_id", observed=True)["choice"].count().loc[lambda count: count == 0].index
    announce(
        [
            *exclusions,
            *forced,
            *(Exclusion(str(person), "behavior", str(person), "no answered trial") for person in silent),
        ]
    )
    return trials.drop(columns="duration").assign(row=rows).set_axis(index[rows]), _cohort(data, options)


def _cohort(data: pd.DataFrame, options: CohortOptions) -> Cohort:
    between = ("group",) * ("group" in data) if options.between is None else options.between
    keys = ["participant_id", "session"] if options.within else ["participant_id"]
    names = [name for name in (*between, *options.within, *options.covariates) if name not in keys]
    _require(data, [*keys, *names])
    table = data[[*keys, *names]].drop_duplicates(ignore_index=True)
    for name in names:
        level = ["participant_id"] if name in between else keys
        if (table.groupby(level, observed=True)[name].nunique(dropna=False) > 1).any():
            raise DataError(
                f"data: {name} varies within a {level[-1]}. A condition needs `within` and a `session` column."
            )
        cells = table[name].astype("str").fillna("").map(as_label).astype("str").set_axis(table["participant_id"])
        table[name] = checked_column(
            cells, "data", name, name in options.covariates, True, options.real_values
        ).to_numpy()
    return Cohort(table, between, options.within, options.covariates)


def _require(data: pd.DataFrame, columns: list[str]) -> None:
    for name in columns:
        if name not in data:
            raise DataError(f"data: there is no column {name}. {suggestion(name, map(str, data.columns.drop(_ROW)))}")
