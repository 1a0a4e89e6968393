"""People who need a look. A flag leaves nobody out: it gives the rule, their value and the limit."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from bids_prl.errors import listed

log = logging.getLogger(__name__)

# By flag: what it says of the person, and the rule.
RULES = {
    "not_learning": (
        "Possibly not doing the task",
        "No simple learner predicts their choices better than chance or a fixed choice does. The value is the "
        "learners' lead in log evidence.",
    ),
    "win_stay": ("Possibly not doing the task", "Win-stay is not above chance. The value is the binomial p."),
    "failed_reversals": ("Many failed reversals", "Reversals that came before the stage was learned."),
    "missed": ("Many missed trials", "The share of trials without a usable choice."),
    "few_trials": ("Very few trials", "Answered trials in the session."),
    "no_wins": ("A run or context without a win", "Answered trials, of which none was won."),
    "motion": ("Much motion", "The share of a run's volumes with FD > 0.5 mm or standardised DVARS > 1.5."),
    "motion_jolt": ("A large movement", "A run's largest framewise displacement, in mm."),
    "coverage": ("Part of the brain is not covered", "The share of the usual voxels at which there are no data."),
    "coverage_gap": ("A gap within the brain", "The volume without data, in cm³, over 10 mm inside the usual brain."),
    "noise": ("Very noisy images", "First-level standard errors, as a multiple of the typical person's."),
    "outlying_map": (
        "A map unlike the others",
        "The map's distance from the cohort's median map, as a multiple of the typical person's.",
    ),
}


@dataclass(frozen=True)
class Flag:
    participant_id: str
    flag: str
    value: float
    limit: float
    item: str  # the session, run or contrast


def above(participant_id: str, flag: str, value: float | None, limit: float, item: str) -> list[Flag]:
    """The flag, if the value exceeds its limit."""
    return [Flag(participant_id, flag, float(value), limit, item)] if value is not None and value > limit else []


def flag_table(flags: Iterable[Flag]) -> pd.DataFrame:
    rows = [(*vars(flag).values(), *RULES[flag.flag]) for flag in flags]
    table = pd.DataFrame(rows, columns=["participant_id", "flag", "value", "limit", "item", "meaning", "rule"])
    return table.sort_values("participant_id", kind="stable", ignore_index=True)


def announce_flags(flags: Iterable[Flag]) -> None:
    people = defaultdict(list)
    for flag in flags:
        people[RULES[flag.flag][0]].append(flag.participant_id)
    for meaning, names in people.items():
        log.warning("%s (see flags.tsv): %s", meaning, listed(dict.fromkeys(names)))
