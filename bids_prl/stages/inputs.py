"""The behavioural data of a job, read and checked before any long work starts."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from bids_prl.behavior.choices import count_options
from bids_prl.behavior.cohort import Cohort
from bids_prl.behavior.engagement import disengaged, engagement_flags, engagement_reasons, gap_flags
from bids_prl.behavior.exclusions import Exclusion
from bids_prl.behavior.flags import Flag
from bids_prl.behavior.learning_evidence import learning_evidence
from bids_prl.behavior.measures import measure
from bids_prl.behavior.task import TaskFacts, set_forced_trials_apart
from bids_prl.config.designs import Design
from bids_prl.dataset.layout import BidsFile
from bids_prl.dataset.participants import listed_people, read_cohort
from bids_prl.dataset.plausibility import check_learning, check_size
from bids_prl.dataset.runs import find_runs, in_order_of_acquisition, matching, read_trials
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import digest, tsv_text
from bids_prl.derivatives.output import Output
from bids_prl.errors import DataError, NothingSelectedError, UsageError, UserError
from bids_prl.glm.first_level.default_designs import default_designs
from bids_prl.stages.job import Job

_FIRST_LEVEL_REVISION = 2
_PEOPLE_SAMPLED = 12
_ROUND_RESPONSE_TIME = 1.0  # seconds


@dataclass(frozen=True)
class Inputs:
    job: Job
    found: list[BidsFile]  # every events file of the task
    runs: list[BidsFile]  # those with answered trials, less the study's exclusions
    trials: pd.DataFrame  # with the runs that have only misses
    exclusions: list[Exclusion]
    whole_cohort: bool
    measures: pd.DataFrame  # with the sessions that are left out for lack of engagement
    flags: list[Flag]
    facts: TaskFacts

    @property
    def task(self) -> str:
        return self.found[0].entities["task"]

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """The participant_id and, where there are any, session of everything that is fitted."""
        answered = self.trials[self.trials["choice"].notna()]
        return answered.filter(["participant_id", "session"]).drop_duplicates(ignore_index=True)

    @cached_property
    def cohort(self) -> Cohort:
        return read_cohort(self.job.bids_dir, self.sessions, self.job.study.cohort)

    @cached_property
    def trial_hashes(self) -> dict[str, str]:
        """By person, from their own columns alone, so that a job that sees one person gets the same hash."""
        by_person = self.trials.groupby("participant_id")
        return {str(person): digest(tsv_text(trials.dropna(axis=1, how="all"))) for person, trials in by_person}

    @cached_property
    def design_facts(self) -> TaskFacts:
        """As the study description has them, where it says."""
        options, facts = self.job.study.first_level, self.facts
        apart = facts.feedback_apart if options.feedback_apart is None else options.feedback_apart
        return replace(facts, feedback_apart=apart, response_time=options.typical_response_time or facts.response_time)

    @cached_property
    def designs(self) -> dict[str, Design]:
        return self.job.study.first_level.designs or default_designs(self.design_facts)

    @cached_property
    def settings_hash(self) -> str:
        """Of the first level. Defaults are left out, so that a new option does not outdate stored maps."""
        options = self.job.study.first_level
        settings = options.model_dump(exclude={"exclude"}, exclude_defaults=True)
        return digest(settings, options.designs == {} and vars(self.design_facts), _FIRST_LEVEL_REVISION)

    def check(self) -> None:
        """Stop where the work would be senseless or unsafe."""
        self.job.output.check([self.job.bids_dir])
        if self.whole_cohort and not self.job.study.events.expect_unrelated:
            check_learning(self.trials, self.job.bids_dir)
        _check_schedule(self)

    def imaged_runs(self) -> tuple[list[BidsFile], list[Exclusion]]:
        """The runs of this job that should have images, and why the others that it sees have none."""
        patterns = self.job.study.first_level.exclude
        excluded = set(matching(self.found, patterns, "`exclude` under [first_level]", self.whole_cohort))
        selected = set(self.job.select(self.found))
        runs, exclusions = [], []
        for run in self.runs:
            if run in excluded:
                reason = "its images are excluded by the study description"
            elif run.path.parent.name != "func":
                reason = "its events are not in a func folder"
            elif run not in selected:
                reason = "not selected on the command line"
            else:
                runs.append(run)
                continue
            exclusions.append(Exclusion(run.participant_id, "participant", run.stem, reason))
        return runs, exclusions


def read_inputs(job: Job, whole_cohort: bool = True) -> Inputs:
    study = job.study
    found, strays = find_runs(job.bids_dir, study.task, study.events, () if whole_cohort else job.participants)
    job.select(found)
    excluded = matching(found, study.cohort.exclude, "`exclude` under [cohort]", whole_cohort)
    runs = [run for run in found if run not in excluded]
    if not runs:
        raise NothingSelectedError(f"`exclude` under [cohort] leaves no events in {job.bids_dir}. Exclude fewer.")
    if study.fit.reset == "session":
        runs = in_order_of_acquisition(runs)
    trials, exclusions = read_trials(runs, study.events, whole_cohort and not job.fit_dir)
    check_size(trials, job.bids_dir)
    facts = _task_facts(job, found[0].entities["task"], trials)
    trials, forced = set_forced_trials_apart(trials, facts.forced_contexts)
    answered = set(trials["run"][trials["choice"].notna()])
    options = study.behavior
    measures = measure(trials, options.criterion).merge(learning_evidence(trials, study.fit.reset), how="left")
    lesage = options.engagement_rule == "lesage2017"
    flags = list(engagement_flags(measures, count_options(trials), lesage, options.max_failed_reversals))
    measures["engagement"] = engagement_reasons(measures, flags)
    flags += gap_flags(trials, measures)
    named = {exclusion.item for exclusion in exclusions}
    absent = set(listed_people(job.bids_dir)) - {run.participant_id for run in found} if whole_cohort else set()
    exclusions += [
        *strays,
        *forced,
        *(Exclusion(person, "behavior", person, "no events file for this task") for person in sorted(absent)),
        *(Exclusion(run.participant_id, "behavior", run.stem, "excluded by the study description") for run in excluded),
        *(
            Exclusion(r.participant_id, "behavior", r.stem, "no answered trial")
            for r in runs
            if r.key not in answered and r.stem not in named
        ),
    ]
    if study.behavior.engagement == "exclude":
        reasons = measures.assign(reason=disengaged(measures, measures["engagement"])).dropna(subset="reason")
        if whole_cohort and not study.events.expect_unrelated:  # leaving out those at chance would hide a wrong column
            check_learning(trials, job.bids_dir)
        keys = reasons.filter(["participant_id", "session"])
        exclusions += [
            Exclusion(who[0], "behavior", "_".join(who), f"not engaged: {reason}")
            for who, reason in zip(keys.to_numpy(), reasons["reason"], strict=True)
        ]
        trials = trials.merge(keys, how="left_anti").reset_index(drop=True)
        answered &= set(trials["run"])
        if not answered and whole_cohort:
            raise DataError(
                f"{job.bids_dir}: nobody passes the engagement checks. Check that `choice` under [events] is the "
                'stimulus and not the side, or set engagement = "flag" under [behavior].'
            )
    return Inputs(
        job,
        found,
        [run for run in runs if run.key in answered],
        trials,
        exclusions,
        whole_cohort,
        measures,
        flags,
        facts,
    )


def _task_facts(job: Job, task: str, trials: pd.DataFrame) -> TaskFacts:
    """Every job must come to the same, whichever people it was given."""
    if job.fit_dir and (fit := StoredFit.published_in(Output(job.fit_dir), task)):
        details = fit.details
        typical = details.get("ResponseTime", _ROUND_RESPONSE_TIME)
        return TaskFacts(details["FeedbackApart"], typical, tuple(details.get("ForcedContexts", ())))
    if job.study.fit.pooling != "none":
        return TaskFacts.of(trials)
    # There is no cohort's fit to ask, so the dataset's first people stand for all.
    people = sorted(folder.name for folder in job.bids_dir.glob("sub-*/"))[:_PEOPLE_SAMPLED]
    with suppress(UserError):  # their files may not have been fetched
        runs = find_runs(job.bids_dir, task, job.study.events, people)[0]
        excluded = matching(runs, job.study.cohort.exclude, "", whole_cohort=False)
        if runs := [run for run in runs if run not in excluded]:
            trials = read_trials(runs, job.study.events, sees_all=False)[0]
    facts = TaskFacts.of(trials)
    return replace(facts, response_time=facts.response_time and _ROUND_RESPONSE_TIME)


def _check_schedule(inputs: Inputs) -> None:
    schedule, trials = inputs.job.study.simulation.schedule, inputs.trials
    contexts = trials.groupby("run")["context"].nunique().max() if "context" in trials else 1
    if schedule and len(trials) and (schedule.options != count_options(trials) or contexts > 1):
        raise UsageError(
            f"`schedule` under [simulation] is a task with one set of {schedule.options} options, but the trials in "
            f"{inputs.job.bids_dir} have {contexts} of {count_options(trials)}. Correct it, or set schedule = false."
        )
