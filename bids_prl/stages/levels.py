"""What each analysis level consists of. Slow imports wait until their work turns out to be needed."""

from bids_prl.behavior.exclusions import announce
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import digest
from bids_prl.derivatives.results import Results
from bids_prl.runtime.threads import single_threaded_blas
from bids_prl.stages.behavior.conventional import Conventional
from bids_prl.stages.behavior.fit import existing_fit, require_regressors, run_behavior
from bids_prl.stages.group.plan import tested_parameters
from bids_prl.stages.inputs import Inputs, read_inputs
from bids_prl.stages.job import Job
from bids_prl.stages.participant.level import run_participant
from bids_prl.stages.participant.shortcut import note_fit, own_inputs, signature_of
from bids_prl.stages.plan import check_designs, plan_level
from bids_prl.stages.reports import write_reports


def run_level(level: str, job: Job) -> None:
    makes_fit = level != "group" and not job.fit_dir and job.study.fit.pooling != "none"
    signature = signature_of(job) if makes_fit else None
    own = own_inputs(job, signature) if signature and level == "participant" and job.participants else None
    inputs = own or read_inputs(job, job.sees_cohort(level))
    plan = plan_level(level, inputs)
    if not inputs.runs:  # this job's people were all left out, and the cohort's fit says so
        announce(inputs.exclusions)
        return
    with single_threaded_blas():
        fit = existing_fit(inputs) if level == "group" else run_behavior(inputs)
        if signature and inputs.whole_cohort:
            note_fit(job, signature, fit)
        if plan.fmriprep:
            require_regressors(fit)
            check_designs(inputs, fit, fit.details["Values"])  # now that the winner is known
            if level == "all":
                tested_parameters(job.study, fit.estimates(fit.details["Model"]))
            run_participant(inputs, fit, plan.fmriprep, plan.sessions)
        if plan.conventional:
            plan.conventional.write()
            _check_models(inputs, fit, plan.conventional)
        if level in ("group", "all"):
            from bids_prl.stages.group.level import run_group

            require_regressors(fit)
            run_group(inputs, fit, plan.space)
        write_reports(inputs, Results(job.output, fit, plan.space), overview=level != "participant")
    if job.study.fit.pooling != "none":  # after the report, which shows what failed to converge
        require_regressors(fit)


def _check_models(inputs: Inputs, fit: StoredFit, conventional: Conventional) -> None:
    job = inputs.job
    settings = job.study.model_dump(include={"simulation"})
    record, key = (
        names.cohort_record(inputs.task, "checks"),
        digest(fit.details["FitHash"], conventional.key, settings, job.seed),
    )
    if not job.output.is_current(record, key):
        from bids_prl.stages.behavior.checks import model_check_files

        job.output.publish(record, key, model_check_files(inputs, fit, conventional), {"Settings": settings})
