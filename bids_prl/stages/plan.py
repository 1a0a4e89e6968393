"""All that a level reads and checks before any long work. A dry run stops here, and so refuses the same."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from bids_prl.dataset.fmriprep import locate_fmriprep
from bids_prl.dataset.images import read_mask
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.errors import UsageError, listed
from bids_prl.glm.first_level.regressors import check_regressors
from bids_prl.stages.behavior.conventional import Conventional
from bids_prl.stages.behavior.fit import existing_fit, given_fit, planned_fit, require_named_model, require_regressors
from bids_prl.stages.group.plan import Anatomy, conjunctions_of, parameter_names, require_two_people
from bids_prl.stages.group.sessions import find_session_maps
from bids_prl.stages.inputs import Inputs
from bids_prl.stages.participant.plan import Session, plan_sessions


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    conventional: Conventional | None = None
    fit: StoredFit | None = None  # where it has been made
    models: tuple[str, ...] = ()
    space: str | None = None
    fmriprep: Path | None = None
    sessions: tuple[Session, ...] = ()


def plan_level(level: str, inputs: Inputs) -> Plan:
    job = inputs.job
    inputs.check()
    plan = Plan(inputs, None if level == "participant" else Conventional(inputs), space=job.study.space)
    if level != "behavior":
        require_named_model(job)
    if not inputs.runs:
        return plan
    plan, parameters, values = _with_fit(level, plan)
    if level in ("participant", "all"):
        root = locate_fmriprep(job.bids_dir, job.derivatives)
        job.output.check([root])
        space, sessions = plan_sessions(inputs, root)
        plan = replace(plan, space=space, fmriprep=root, sessions=tuple(sessions))
        check_designs(inputs, plan.fit, values)
    elif level == "group":
        plan = replace(plan, space=find_session_maps(inputs, plan.fit, plan.space)[0])
    if level in ("group", "all"):
        assert plan.space
        anatomy = Anatomy.of(job.study, plan.space)
        parameter_names(job.study, parameters)
        conjunctions_of(inputs)
        if level == "all":
            require_two_people(inputs, [s.participant_id for s in sessions if any(not r.left_out for r in s.runs)])
            if anatomy.small_volume:
                anatomy.small_volume.within(read_mask(sessions[0].scans[0].mask).whole_grid())
    return plan


def check_designs(inputs: Inputs, fit: StoredFit | None, values: list[str]) -> None:
    designs = inputs.job.study.first_level.designs
    try:
        check_regressors(designs, inputs.trials, values)
    except UsageError:
        if inputs.whole_cohort or not fit:
            raise
        tables = [name for name in fit.members if name.endswith(names.trial_table(""))]
        check_regressors(designs, pd.concat(map(fit.table, tables)), values)  # others may have what these people lack


def _with_fit(level: str, plan: Plan) -> tuple[Plan, list[str], list[str]]:
    """Also the parameters and trial-wise values of the regressors' model or, before it is known, of any that may be."""
    inputs, job = plan.inputs, plan.inputs.job
    if job.fit_dir or (level == "group" and job.study.fit.pooling != "none"):
        fit = given_fit(inputs, job.fit_dir) if job.fit_dir else existing_fit(inputs)
        plan = replace(plan, fit=fit)
    else:
        work, _, fit = planned_fit(inputs)
        plan = replace(plan, fit=fit if fit.exists else None, models=tuple(each.name for each in work.learners))
        if not fit.exists:
            work.check()
            return plan, *work.candidate_names()
    if level != "behavior":
        require_regressors(fit)
    if plan.conventional and job.fit_dir and job.study.simulation.schedule:
        known = {learner.name for learner in planned_fit(inputs)[0].learners}
        if unknown := set(fit.details["Usable"]) - known:
            raise UsageError(f"Simulating needs the learner {listed(unknown)}. Give the same --learner as for the fit.")
    return plan, [prior["name"] for prior in fit.details["Priors"]], fit.details["Values"]
