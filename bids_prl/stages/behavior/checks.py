"""What follows from a fit: tests of point estimates, predictive checks, simulated agents and recovery."""

import logging
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from bids_prl.behavior.anova import compare_cells, summarise_by_cell
from bids_prl.behavior.choices import Reset, count_options, encode_choices
from bids_prl.behavior.cohort import Cohort, Variances
from bids_prl.behavior.measures import TESTED, measure
from bids_prl.behavior.schedule import Schedule
from bids_prl.behavior.study_data import StudyData
from bids_prl.derivatives import names
from bids_prl.derivatives.fits import CohortFit, ModelFit
from bids_prl.derivatives.formats import Files, table_files
from bids_prl.errors import UsageError, listed
from bids_prl.fitting.checks.predictive import REPLICATES, closed_loop_check, one_step_check, response_time_check
from bids_prl.fitting.checks.recovery import SimulatedCohorts, summarise_recovery
from bids_prl.fitting.learner_choice import settings_of
from bids_prl.fitting.simulation import borrow_columns, play
from bids_prl.fitting.trialwise import PROBABILITIES
from bids_prl.learners import Learner
from bids_prl.stages.behavior.comparison import learner_of
from bids_prl.stages.behavior.conventional import summary_and_tests
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)


def model_check_files(inputs: Inputs, fit: CohortFit) -> Files:
    data, options, model = inputs.data, fit.record.settings.fit, fit.record.model
    files: Files = {}
    if options.pooling == "none":
        for each in (each for each in fit.models.values() if each.record.usable):
            files |= _parameter_tests(data, each, inputs.job.study.behavior.variances)
    if options.objective == "lesage":
        log.info("Lesage's objective is no likelihood, so nothing is simulated from its estimates.")
        return files
    tables: dict[str, pd.DataFrame] = {}
    rng, schedule = np.random.default_rng(inputs.job.seed), inputs.job.study.simulation.schedule
    if model and not schedule:
        log.info("The study describes no schedule, so the predictive checks are one step ahead.")
        own = pd.concat(map(inputs.trials_of, chain(*inputs.runs_of.values())), ignore_index=True)
        values = fit.trials().loc[lambda trials: trials["participant_id"].isin(inputs.runs_of), list(PROBABILITIES)]
        trials = own.join(values.reset_index(drop=True))
        estimated = trials.groupby("run")["choice_probability"].transform("count") > 0
        tables[names.cohort_table(data.task, "checks", model)] = one_step_check(
            _with_cells(trials[estimated], data.cohort), count_options(trials), rng
        )
    elif schedule:
        tables = _simulations(inputs, fit, schedule, rng)
    learner = learner_of(fit.winner, options, inputs.job.own_learners) if model else None
    if learner and learner.observation.timed:
        name = names.cohort_table(data.task, "checks", model)
        tables[name] = pd.concat([tables[name], _response_times(data, fit, learner, rng)], ignore_index=True)
    for name, table in tables.items():
        files |= table_files(name, table, {"FitHash": fit.record.key, "Seed": inputs.job.seed})
    return files


def learners_of(inputs: Inputs, fit: CohortFit) -> dict[str, Learner]:
    """Those of the stored fits."""
    learners = {
        name: learner_of(each, fit.record.settings.fit, inputs.job.own_learners) for name, each in fit.models.items()
    }
    if unknown := [name for name, learner in learners.items() if learner is None]:
        raise UsageError(f"Simulating needs the learner {listed(unknown)}. Give the same --learner as for the fit.")
    return {name: learner for name, learner in learners.items() if learner}


def _parameter_tests(data: StudyData, fit: ModelFit, variances: Variances) -> Files:
    table = fit.estimates.merge(data.session_keys)
    parameters = list(table.columns.drop(["participant_id", "session"], errors="ignore"))
    return summary_and_tests(
        data, table, parameters, variances, lambda end: names.cohort_table(data.task, end, fit.record.model)
    )


def _response_times(data: StudyData, fit: CohortFit, learner: Learner, rng: np.random.Generator) -> pd.DataFrame:
    units, draws = fit.winner.all_draws
    choices = encode_choices(data.trials, fit.record.settings.fit.reset, by_session="session" in units)
    draws = _some(draws, REPLICATES)[:, choices.units.merge(units.reset_index(names="unit"))["unit"]]
    return response_time_check(learner, choices, draws, _with_cells(choices.units, data.cohort)["cell"].to_numpy(), rng)


def _simulations(
    inputs: Inputs, fit: CohortFit, schedule: Schedule, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    job, data, model, learners = inputs.job, inputs.data, fit.record.model, learners_of(inputs, fit)
    options, settings = job.study.simulation, settings_of(fit.record.settings.fit, job.engine, job.seed)
    misses = data.trials["choice"].isna().mean()

    def simulated(name: str, cohorts: int) -> tuple[SimulatedCohorts, np.ndarray]:
        units, draws = fit.models[name].draws
        design = SimulatedCohorts(
            data.cohort, units, data.session_keys, schedule, data.trials, settings, misses, job.workers
        )
        return design, _some(draws, cohorts)

    tables = {}
    if model:
        learner, (units, draws) = learners[model], fit.winner.draws
        sessions = _with_cells(units.reset_index(names="unit").merge(data.session_keys), data.cohort)
        trials = data.trials.merge(sessions.drop(columns="unit"))
        draws = _some(draws, REPLICATES)[:, sessions["unit"]]
        tables["checks"] = closed_loop_check(
            trials, learner, draws, sessions, schedule, settings.reset, rng, "Predictive checks"
        )
        if settings.pooling != "none":
            means = fit.winner.table("population").query("statistic == 'mean'")
            centres = means.pivot(index="cell", columns="parameter", values="mean")[learner.parameter_names]
        else:
            centres = pd.DataFrame(draws[0]).groupby(sessions["cell"]).median()
        tables |= _agents(
            inputs, learner, centres.filter(data.cohort.cells.index, axis=0), schedule, settings.reset, rng
        )
        if options.recovery:
            design, truths = simulated(model, options.recovery)
            tables["recovered"] = design.recover(learner, truths, rng)
            tables["recovery"] = summarise_recovery(tables["recovered"])
    named = {names.cohort_table(data.task, suffix, model): table for suffix, table in tables.items()}
    usable = [name for name, each in fit.models.items() if each.record.usable]
    if options.confusion and usable:
        designs = {name: simulated(name, options.confusion) for name in usable}
        rows = []
        for name, (design, truths) in designs.items():
            rivals = [each for each in learners.values() if each.observation.timed == learners[name].observation.timed]
            rows.append(design.confusion(learners[name], truths, rivals, rng))
        named[names.cohort_table(data.task, "confusion")] = pd.concat(rows)
    return named


def _agents(
    inputs: Inputs, learner: Learner, centres: pd.DataFrame, schedule: Schedule, reset: Reset, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """The conventional analysis, repeated on independent players at each cell's parameters."""
    study, cohort = inputs.job.study, inputs.data.cohort
    cells = centres.index.repeat(study.simulation.agents)
    models = inputs.data.session_keys.iloc[np.arange(len(cells)) % len(inputs.data.sessions)]
    borrowed = borrow_columns(learner, inputs.data.trials, models, schedule)
    played = play(learner, centres.loc[cells].to_numpy(), schedule, rng, reset, borrowed=borrowed)
    measures = measure(played.rename(columns={"player": "participant_id"}), study.behavior.criterion)
    table = cohort.cells.loc[cells].assign(participant_id=measures["participant_id"].to_numpy())
    agents, columns = (
        replace(cohort, table=table, between=tuple(cohort.factors), within=(), covariates=()),
        [c for c in TESTED if c in measures],
    )
    return {
        "desc-agents_summary": summarise_by_cell(measures, columns, agents),
        "desc-agents_anova": compare_cells(measures, columns, agents, variances=study.behavior.variances),
    }


def _with_cells(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    rows = cohort.select(table.filter(["participant_id", "session"]))
    return table.assign(cell=rows.cell_names)


def _some(draws: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced draws. A point estimate is repeated."""
    return draws[np.linspace(0, len(draws) - 1, count).astype(int)]
