"""A participant job's way to the cohort's fit without reading the cohort.

The job that finds or makes the fit notes the sizes and dates of the dataset's tables, with the options. While those
stay the same, so does the fit's hash. Anything else leads to a full reading, which `group` does in any case.
"""

from contextlib import suppress
from dataclasses import replace

from bids_prl import __version__
from bids_prl.dataset.layout import table_states
from bids_prl.dataset.tables import read_json
from bids_prl.derivatives import names
from bids_prl.derivatives.digests import digest
from bids_prl.derivatives.fits import CohortFit
from bids_prl.derivatives.formats import json_bytes
from bids_prl.errors import UserError
from bids_prl.stages.behavior.fit import given_fit
from bids_prl.stages.inputs import Inputs, read_inputs
from bids_prl.stages.job import Job


def signature_of(job: Job) -> str:
    """To be taken before the tables are read, so that it cannot vouch for a later change."""
    options = job.study.model_dump(include={"task", "events", "cohort", "fit", "behavior"})
    learners = []
    if job.own_learners:
        from bids_prl.fitting.learner_choice import fullest_form, source_of

        learners = [source_of(learner, fullest_form(learner)) for learner in job.own_learners]
    return digest(table_states(job.source), options, learners, job.engine, job.seed, __version__)


def note_fit(job: Job, signature: str, fit: CohortFit) -> None:
    note = {"Signature": signature, "Task": fit.record.task, "Key": fit.record.key}
    job.output.write({names.fit_shortcut(fit.record.task): json_bytes(note)})


def own_inputs(job: Job, signature: str) -> Inputs | None:
    """The inputs of this job's people alone, if the output folder's fit still stands."""
    for path in job.output.root.glob(names.fit_shortcut("*")):
        with suppress(UserError):  # one person's files may not explain themselves, as the cohort's do
            if (note := read_json(path)).get("Signature") == signature:
                study = job.study.model_copy(update={"task": note["Task"]})
                inputs = read_inputs(replace(job, study=study, fit_dir=job.output.root), whole_cohort=False)
                assert inputs.given_fit
                fit = given_fit(inputs, inputs.given_fit)
                if fit.record.key == note.get("Key") and inputs.runs_of.keys() == set(job.participants):
                    return inputs
    return None
