"""What follows from a fit: tests of point estimates, predictive checks, simulated agents and recovery."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_prl.behavior.anova import compare_cells, summarise_by_cell
from bids_prl.behavior.choices import count_options
from bids_prl.behavior.cohort import Cohort
from bids_prl.behavior.measures import TESTED, measure
from bids_prl.behavior.schedule import Schedule
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import Files, table_files
from bids_prl.fitting.checks.predictive import REPLICATES, closed_loop_check, one_step_check
from bids_prl.fitting.checks.recovery import SimulatedCohorts, summarise_recovery
from bids_prl.fitting.simulation import play
from bids_prl.learners import Learner
from bids_prl.stages.behavior.conventional import Conventional
from bids_prl.stages.behavior.models import CohortFit
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)


def model_check_files(inputs: Inputs, fit: StoredFit, conventional: Conventional) -> Files:
    options, model = inputs.job.study, fit.details["Model"]
    files: Files = {}
    if options.fit.pooling == "none":
        for name in fit.details["Usable"]:
            files |= _parameter_tests(inputs, fit, name, conventional)
    if options.fit.objective == "lesage":
        log.info("Lesage's objective is no likelihood, so nothing is simulated from its estimates.")
        return files
    tables: dict[str, pd.DataFrame] = {}
    rng, schedule = np.random.default_rng(inputs.job.seed), options.simulation.schedule
    if model and not schedule:
        log.info("The study describes no schedule, so the predictive checks are one step ahead.")
        values = pd.concat(fit.table(names.trial_table(run.key)).assign(run=run.key) for run in inputs.runs)
        trials = _with_cells(
            inputs.trials.filter(["participant_id", "session", "run"]).drop_duplicates().merge(values), inputs.cohort
        )
        estimated = trials.groupby("run")["choice_probability"].transform("count") > 0
        tables[names.cohort_table(inputs.task, "checks", model)] = one_step_check(
            trials[estimated], count_options(trials), rng
        )
    elif schedule:
        tables = _simulations(inputs, fit, schedule, rng)
    for name, table in tables.items():
        files |= table_files(name, table, {"FitHash": fit.details["FitHash"], "Seed": inputs.job.seed})
    return files


def _parameter_tests(inputs: Inputs, fit: StoredFit, model: str, conventional: Conventional) -> Files:
    table = fit.estimates(model)
    parameters = list(table.columns.drop(["participant_id", "session"], errors="ignore"))
    return conventional.analyse(table, parameters, lambda suffix: names.cohort_table(inputs.task, suffix, model))


def _simulations(
    inputs: Inputs, fit: StoredFit, schedule: Schedule, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    task, options, work, model = inputs.task, inputs.job.study.simulation, CohortFit(inputs), fit.details["Model"]
    learners = {learner.name: learner for learner in work.learners if learner.name in fit.details["Usable"]}
    misses = inputs.trials["choice"].isna().mean()

    def simulated(name: str, cohorts: int) -> tuple[SimulatedCohorts, np.ndarray]:
        units, draws = fit.draws(name)
        design = SimulatedCohorts(
            inputs.cohort, units, inputs.sessions, schedule, work.settings, misses, inputs.job.workers
        )
        return design, _some(draws, cohorts)

    tables = {}
    if model:
        learner, (units, draws) = learners[model], fit.draws(model)
        sessions = _with_cells(units.reset_index(names="unit").merge(inputs.sessions), inputs.cohort)
        trials = inputs.trials.merge(sessions.drop(columns="unit"))
        draws = _some(draws, REPLICATES)[:, sessions["unit"]]
        tables["checks"] = closed_loop_check(
            trials, learner, draws, sessions, schedule, work.settings.reset, rng, "Predictive checks"
        )
        if work.pooled:
            means = fit.table(names.cohort_table(task, "population", model)).query("statistic == 'mean'")
            centres = means.pivot(index="cell", columns="parameter", values="mean")[learner.parameter_names]
        else:
            centres = pd.DataFrame(draws[0]).groupby(sessions["cell"]).median()
        tables |= _agents(inputs, learner, centres, schedule, rng)
        if options.recovery:
            design, truths = simulated(model, options.recovery)
            tables["recovered"] = design.recover(learner, truths, rng)
            tables["recovery"] = summarise_recovery(tables["recovered"])
    named = {names.cohort_table(task, suffix, model): table for suffix, table in tables.items()}
    if options.confusion and learners:
        designs = {name: simulated(name, options.confusion) for name in learners}
        rows = [
            design.confusion(learners[name], truths, work.learners, rng) for name, (design, truths) in designs.items()
        ]
        named[names.cohort_table(task, "confusion")] = pd.concat(rows)
    return named


def _agents(
    inputs: Inputs, learner: Learner, centres: pd.DataFrame, schedule: Schedule, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """The conventional analysis, repeated on independent players at each cell's parameters."""
    study, cohort = inputs.job.study, inputs.cohort
    cells = centres.index.repeat(study.simulation.agents)
    played = play(learner, centres.loc[cells].to_numpy(), schedule, rng, study.fit.reset)
    measures = measure(played.rename(columns={"player": "participant_id"}), study.behavior.criterion)
    table = cohort.cells.loc[cells].assign(participant_id=measures["participant_id"].to_numpy())
    agents, columns = (
        replace(cohort, table=table, between=tuple(cohort.factors), within=(), covariates=()),
        [c for c in TESTED if c in measures],
    )
    return {
        "desc-agents_summary": summarise_by_cell(measures, columns, agents),
        "desc-agents_anova": compare_cells(measures, columns, agents),
    }


def _with_cells(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    rows = cohort.select(table.filter(["participant_id", "session"]))
    return table.assign(cell=rows.cell_names)


def _some(draws: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced draws. A point estimate is repeated."""
    return draws[np.linspace(0, len(draws) - 1, count).astype(int)]
