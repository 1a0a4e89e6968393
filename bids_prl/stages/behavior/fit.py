"""The behavior level: one fit of the whole cohort, made once however many jobs ask for it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from bids_prl.behavior.exclusions import announce
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import digest, tsv_text
from bids_prl.derivatives.output import Output
from bids_prl.errors import DataError, MissingInputError, UsageError, listed
from bids_prl.runtime.atomic import one_at_a_time
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.job import Job

if TYPE_CHECKING:
    from bids_prl.stages.behavior.models import CohortFit

log = logging.getLogger(__name__)


def planned_fit(inputs: Inputs) -> tuple["CohortFit", dict[str, str], StoredFit]:
    """The work, what identifies it, and where its result belongs."""
    from bids_prl.stages.behavior.models import CohortFit  # SymPy and numba are slow to import

    work, identity = CohortFit(inputs), {"Task": inputs.task, "InputsHash": inputs_hash(inputs)}
    identity["FitHash"] = digest(identity, work.recipe)
    return work, identity, StoredFit(inputs.job.output.root / names.fit_store(inputs.task, identity["FitHash"]))


def run_behavior(inputs: Inputs) -> StoredFit:
    """The fit of --fit-dir, or the cohort's own, made unless it exists."""
    job = inputs.job
    if job.fit_dir:
        return given_fit(inputs, job.fit_dir)
    work, identity, fit = planned_fit(inputs)
    job.output.prepare({}, raw=job.bids_dir)
    announce(inputs.exclusions)
    with one_at_a_time(fit.folder.parent / f".task-{inputs.task}.lock", "the cohort's fit"):
        if fit.exists:
            log.info("The fit is up to date.")
        else:
            with fit.create() as writer:
                work.write(writer, identity)
        if inputs.whole_cohort:
            fit.publish(job.output)
    for caveat in fit.details["Caveats"]:
        log.warning("%s", caveat)
    if fit.details["Model"]:
        log.info("Regressors come from %s. Tables: %s", fit.details["Model"], job.output.root / "group")
    return fit


def existing_fit(inputs: Inputs) -> StoredFit:
    """The fit that the maps were made with, provided that it still describes the data."""
    job = inputs.job
    if job.fit_dir:
        return given_fit(inputs, job.fit_dir)
    if job.study.fit.pooling == "none":  # each job may have seen only its own people
        return run_behavior(inputs)
    fit = StoredFit.published_in(job.output, inputs.task)
    if fit is None:
        raise MissingInputError(
            f"{job.output.root} has no fit of task {inputs.task}. Run the level `participant` first, "
            "or give the --fit-dir that it used."
        )
    if fit.details["InputsHash"] != inputs_hash(inputs):
        raise DataError(
            f"{job.output.root}: the events, the cohort or the study description have changed since the fit. "
            "Give the same --config as before, or run the level `participant` again."
        )
    return fit


def given_fit(inputs: Inputs, folder: Path) -> StoredFit:
    fit = StoredFit.published_in(Output(folder), inputs.task)
    if fit is None:
        raise MissingInputError(
            f"--fit-dir {folder} has no fit of task {inputs.task}. Give the output folder of `behavior`."
        )
    if differing := [p for p, trials in inputs.trial_hashes.items() if fit.details["Trials"].get(p) != trials]:
        raise DataError(
            f"--fit-dir {folder} was not fitted to the present trials of {listed(differing)}. "
            "Give the same --config as for the fit, or run the level `behavior` again."
        )
    return fit


def inputs_hash(inputs: Inputs) -> str:
    cohort, options = inputs.cohort, inputs.job.study.fit
    roles = [cohort.between, cohort.within, cohort.covariates]
    left_out = [vars(exclusion) for exclusion in inputs.exclusions]
    # Defaults are left out, so that a new option does not outdate stored fits.
    return digest(
        inputs.trial_hashes, tsv_text(cohort.table), roles, left_out, options.model_dump(exclude_defaults=True)
    )


def require_named_model(job: Job) -> None:
    """Without pooling, regressors must not depend on who else a job can see, so no comparison may choose them."""
    options = job.study.fit
    if options.pooling == "none" and not options.regressors and (len(options.models) != 1 or job.learner_files):
        raise UsageError(
            'With pooling = "none" and several models, name the one for the regressors: [fit] regressors = "NAME". '
            "The level `behavior` compares them."
        )


def require_regressors(fit: StoredFit) -> None:
    if fit.details["Model"] is None:
        comparison = fit.folder.parents[2] / names.cohort_table(fit.details["Task"], "comparison")
        raise DataError(
            f"{comparison}: no model that could give the "
            "regressors has converged. Raise `max_draws` under [fit], or exclude the slow_participants named there."
        )
