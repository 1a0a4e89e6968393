"""What a cohort's trials show about the task. One person's could mislead, and all must be analysed alike."""

from dataclasses import dataclass

import pandas as pd

from bids_prl.behavior.exclusions import Exclusion
from bids_prl.behavior.measures import transitions
from bids_prl.behavior.rewards import reward_range

# Responses to two events this far apart correlate at about 0.8. Any nearer, and one value regressor stands for both.
_SEPARABLE_SECONDS = 2.0
_LEAST_PEOPLE = 3
_EXPECTED_SHIFTS = 14  # none instead has a chance of one in a million


@dataclass(frozen=True)
class TaskFacts:
    feedback_apart: bool = False  # whether value at the cue and value at feedback can be told apart
    response_time: float | None = None  # the typical one, where they vary
    forced_contexts: tuple[str, ...] = ()  # which offer one option
    trial_types: tuple[str, ...] = ()  # of forced and no_feedback, those that occur
    reward_range: tuple[float, float] | None = None  # what counts as 0 and as 1, where rewards are graded

    @classmethod
    def of(cls, trials: pd.DataFrame, graded: bool = False, span: tuple[float, float] | None = None) -> "TaskFacts":
        lag = (trials["feedback_onset"] - trials["onset"]).mean() if "feedback_onset" in trials else 0
        times = trials.get("response_time", pd.Series(dtype=float))
        typical = max(round(float(times.mean()), 1), 0.1) if times.nunique() > 1 else None
        kinds = tuple(sorted({"forced", "no_feedback"}.intersection(trials.get("trial_type", pd.Series()).unique())))
        span = span or reward_range(trials["reward"]) if graded else None
        return cls(bool(lag >= _SEPARABLE_SECONDS), typical, _forced_contexts(trials), kinds, span)


def set_forced_trials_apart(trials: pd.DataFrame, contexts: tuple[str, ...]) -> tuple[pd.DataFrame, list[Exclusion]]:
    """They keep their times, for the GLM, and lose their choice and outcome."""
    if not contexts or "context" not in trials:
        return trials, []
    forced = trials["context"].isin(contexts) & trials["choice"].notna()
    reason = f"only one option is ever chosen in {' and '.join(contexts)}, so these are no free choices"
    exclusions = [
        Exclusion(str(person), "behavior", f"{count} forced trials of {person}", reason)
        for person, count in trials["participant_id"][forced].value_counts(sort=False).items()
    ]
    blanked = {name: trials[name].mask(forced) for name in ("choice", "outcome")}
    return trials.assign(**blanked, trial_type=trials["trial_type"].mask(forced, "forced")), exclusions


def _forced_contexts(trials: pd.DataFrame) -> tuple[str, ...]:
    """Those in which nobody ever shifts, where the other contexts would lead one to expect many shifts."""
    if "context" not in trials:
        return ()
    trials = trials.reset_index(drop=True)
    steps = transitions(trials).query("last_outcome >= 0").join(trials[["participant_id", "context"]])
    contexts = steps.groupby("context").agg(
        stayed=("stayed", "mean"), trials=("stayed", "size"), people=("participant_id", "nunique")
    )
    expected = contexts["trials"] * (1 - contexts["stayed"][contexts["stayed"] < 1].max())
    forced = (contexts["stayed"] == 1) & (expected >= _EXPECTED_SHIFTS) & (contexts["people"] >= _LEAST_PEOPLE)
    return tuple(map(str, contexts.index[forced]))
