"""Fitting a study's learners. Each fit is keyed and stored alone, so only those that are new are made."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bids_prl.behavior.choices import Choices
from bids_prl.config.study import MODEL_SETS, FitOptions
from bids_prl.derivatives import names
from bids_prl.derivatives.digests import array_digest, cohort_digest, digest
from bids_prl.derivatives.fits import UNITS, FitStore, ModelFit, draws_member
from bids_prl.derivatives.formats import Files, array_bytes, json_bytes, posterior_bytes, table_files, tsv_text
from bids_prl.derivatives.records import ModelRecord
from bids_prl.errors import DataError, listed
from bids_prl.fitting.engines.stan_program import stan_data, stan_program
from bids_prl.fitting.hierarchy.fit import HierarchicalFit
from bids_prl.fitting.hierarchy.summaries import posterior_tree
from bids_prl.fitting.inputs import inputs_of
from bids_prl.fitting.learner_choice import choose_learners, settings_of, source_of
from bids_prl.fitting.problem import FitProblem
from bids_prl.fitting.trialwise import learning_parameters, value_names
from bids_prl.learners import Learner, write_out
from bids_prl.stages.inputs import Inputs

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

_REVISION = 3


class StudyModels:
    """The learners that some options ask for, with the data to fit them to."""

    def __init__(self, inputs: Inputs, options: FitOptions) -> None:
        job, data = inputs.job, inputs.data
        self.inputs, self.options, self.settings = inputs, options, settings_of(options, job.engine, job.seed)
        try:
            self.problem = FitProblem(data.trials, data.cohort, self.settings)
        except DataError as error:
            raise DataError(f"{data.source}: {error}") from None
        self.learners = choose_learners(options, self.problem.choices, job.own_learners)

    @cached_property
    def keys(self) -> dict[str, str]:
        """By model. Point estimates depend neither on the groups nor on chance."""
        choices, options, job = self.problem.choices, self.options, self.inputs.job
        if options.pooling == "none":
            how: list[Any] = [options.objective, options.erratic]
        else:
            sampling = options.model_dump(
                include={"scale", "evidence", "chains", "draws", "max_draws", "target_accept"}
            )
            spreads = len(self.problem.cohort.variance_groups(options.variances).cells)
            how = [sampling, spreads, cohort_digest(self.problem.cohort), job.engine, job.seed]
        sequences = [tsv_text(choices.units), array_digest(choices.unit), array_digest(choices.lengths)]
        return {
            learner.name: digest(
                source_of(learner, choices.form),
                [array_digest(values) for values in _numbers_read(learner, choices)],
                sequences,
                how,
                _REVISION,
            )
            for learner in self.learners
        }

    def check(self) -> None:
        for learner in self.learners:
            self.problem.check(learner, any(learner.name == own.name for own in self.inputs.job.own_learners))

    def candidate_names(self) -> tuple[list[str], list[str]]:
        """The parameters and the trial-wise values of the models that could give the regressors."""
        learners = [learner for learner in self.learners if self.options.regressors in (None, learner.name)]
        parameters = [name for learner in learners for name in learner.parameter_names]
        return parameters, [name for learner in learners for name in value_names(learner, self.problem.choices.form)]

    def fit(self, store: FitStore, keep: bool) -> dict[str, ModelFit]:
        """Every learner's fit, in their order. With `keep`, new ones are stored as they arrive."""
        task, problem = self.inputs.task, self.problem
        fits = {name: fit for name, key in self.keys.items() if (fit := store.model(task, name, key))}
        # The largest go first, so that all end together.
        new = sorted((each for each in self.learners if each.name not in fits), key=problem.effort, reverse=True)
        if new:
            self._announce([learner for learner in self.learners if learner in new])
        results = self.inputs.job.workers.map(
            partial(_fit_model, problem, task, self.keys), new, None, problem.memory(self.learners)
        )
        for fit in map(_Fitted.as_stored, results):
            log.info("%s: %s", fit.record.model, fit.record.description)
            members = store.put(fit.archive_name, fit.record, fit.members) if keep else fit.members
            fits[fit.record.model] = ModelFit(fit.record, members)
        return {learner.name: fits[learner.name] for learner in self.learners}

    def _announce(self, learners: list[Learner]) -> None:
        problem, trials = self.problem, self.inputs.data.trials
        sizes = len(problem.choices.rows), problem.cohort.person.max() + 1
        log.info("Fitting %s to %d trials of %d people.", listed((learner.name for learner in learners), 20), *sizes)
        if (
            "side" in trials
            and "same_side_0" not in problem.choices.inputs
            and set(self.options.models) <= MODEL_SETS.keys()
        ):
            sides = listed(trials["side"].dropna().unique())
            log.warning("Side stickiness needs two options that swap two sides, so it is not fitted. Sides: %s", sides)


def _numbers_read(learner: Learner, choices: Choices) -> list[np.ndarray]:
    inputs = inputs_of(learner, choices)
    return [inputs[name] for name in ["forced", *write_out(learner, choices.form).input_names]]


@dataclass(frozen=True)
class _Fitted:
    """What is kept of a fit. It may come from another machine."""

    record: ModelRecord
    files: Files
    other_members: Files
    posterior: "xr.DataTree | None"  # not yet as a file: on a Dask worker, xarray asks the cluster for a lock and fails

    def as_stored(self) -> ModelFit:
        record, files = self.record, dict(self.files)
        if self.posterior is not None:
            name = names.model_file(record.task, record.model, "posterior.nc")
            files[name] = posterior_bytes(self.posterior, {"FitHash": record.key})
        return ModelFit(record.model_copy(update={"files": list(files)}), files | self.other_members)


def _fit_model(problem: FitProblem, task: str, keys: Mapping[str, str], learner: Learner, threads: int) -> _Fitted:
    fit, name = problem.fit(learner, threads), learner.name
    regressors, stamp = fit.regressors, {"FitHash": keys[name], "Converged": fit.usable}
    files: Files = {}
    for suffix, table in fit.tables().items():
        files |= table_files(names.cohort_table(task, suffix, name), table, stamp)
    posterior = fit.posterior if isinstance(fit, HierarchicalFit) else None
    if posterior and problem.settings.engine == "stan":
        files[names.model_file(task, name, "program.stan")] = stan_program(posterior.model).encode()
        data = stan_data(posterior.model, posterior.centring)
        files[names.model_file(task, name, "standata.json")] = json_bytes(data, indent=None)
    record = ModelRecord(
        key=keys[name],
        task=task,
        model=name,
        usable=fit.usable,
        description=fit.describe(),
        score={name: value.item() if isinstance(value, np.generic) else value for name, value in fit.score.items()},
        priors=list(map(vars, learner.parameters)),
        values=value_names(learner, problem.choices.form),
        learning=learning_parameters(learner, problem.choices.form),
        levels={split.column: list(split.levels) for split in learner.splits},
        level_pairs=learner.level_pairs,
        shared=None if regressors.shared is None else regressors.shared.tolist(),
        exclusions=fit.exclusions,
    )
    members = {UNITS: tsv_text(problem.choices.units).encode(), draws_member(name): array_bytes(regressors.draws)}
    return _Fitted(record, files, members, posterior_tree(posterior) if posterior else None)
