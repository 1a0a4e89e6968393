"""A DataFrame's trials for one fit in memory. They keep the user's own identifiers, index and response times."""

from dataclasses import replace

import pandas as pd

from bids_prl.behavior.cohort import Cohort
from bids_prl.behavior.exclusions import Exclusion, announce
from bids_prl.config.study import Study
from bids_prl.dataset.assembly import as_learners_see, facts_of
from bids_prl.dataset.events import decode_trials
from bids_prl.dataset.plausibility import check_learning, check_size
from bids_prl.dataset.trial_table import TrialTable
from bids_prl.dataset.variables import read_cohort

_TIMES = ["onset", "duration", "feedback_onset", "response_time"]  # read when they are named or needed


def read_frame(data: pd.DataFrame, study: Study) -> tuple[pd.DataFrame, Cohort]:
    """The trials have their position in the data as `row`."""
    unread = [name for name in _TIMES if name not in study.events.model_fields_set]
    unread = [name for name in unread if not (name == "response_time" and study.fit.scores_times)]
    table = TrialTable.of(data, study.events.model_copy(update=dict.fromkeys(unread)))
    trials, exclusions = decode_trials(table.runs[1], table.runs[0], table.events)
    check_size(trials, "data")
    trials, forced = as_learners_see(trials, study.events, facts_of(trials, study.events))
    if not study.events.expect_unrelated:
        check_learning(trials, "data")
    sessions = trials[trials["choice"].notna()].filter(["participant_id", "session"]).drop_duplicates()
    silent = sorted(set(trials["participant_id"]) - set(sessions["participant_id"]))
    announce([*exclusions, *forced, *(Exclusion(person, "behavior", person, "no answered trial") for person in silent)])
    cohort, rows, (cells,) = read_cohort(table, sessions, study.cohort), trials.index.to_numpy(), table.tables
    own = {
        key: data.iloc[rows, cells.header.index(name)].array
        for key in table.keys
        if (name := table.key_column(cells, key))
    }
    if "response_time" in unread and (position := cells.find("response_time")) is not None:
        own["response_time"] = data.iloc[rows, position].array
    originals = {key: dict(zip(trials[key], own[key], strict=True)) for key in cohort.keys}
    cohort = replace(
        cohort, table=cohort.table.assign(**{key: cohort.table[key].map(originals[key]) for key in originals})
    )
    trials = trials.drop(columns=["onset", "duration"] if "onset" in unread else []).assign(**own, row=rows)
    return trials.set_axis(data.index[rows]), cohort
