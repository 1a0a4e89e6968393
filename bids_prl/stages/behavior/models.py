"""Fitting a study's learners. Each fit is keyed and stored alone, so only those that are new are made."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bids_prl.behavior.choices import Choices
from bids_prl.config.study import MODEL_SETS, FitOptions
from bids_prl.derivatives import names
from bids_prl.derivatives.digests import array_digest, cohort_digest, digest
from bids_prl.derivatives.fits import UNITS, FitStore, ModelFit, draws_member
from bids_prl.derivatives.formats import (
    Files,
    array_bytes,
    json_bytes,
    load_netcdf,
    posterior_bytes,
    table_files,
    tsv_text,
)
from bids_prl.derivatives.records import ModelRecord
from bids_prl.errors import DataError, UsageError, listed, suggestion
from bids_prl.fitting.effort import Effort, further_efforts
from bids_prl.fitting.engines.stan_program import centring_for, stan_data, stan_program
from bids_prl.fitting.hierarchy.approximation import approximate
from bids_prl.fitting.hierarchy.fit import HierarchicalFit
from bids_prl.fitting.hierarchy.posterior import Posterior
from bids_prl.fitting.inputs import inputs_of
from bids_prl.fitting.learner_choice import choose_learners, settings_of, source_of
from bids_prl.fitting.problem import Fit, FitProblem
from bids_prl.fitting.search import Search
from bids_prl.fitting.trialwise import learning_parameters, value_names
from bids_prl.learners import Learner, write_out
from bids_prl.learners.accounts import accounts_of, settings_in_words
from bids_prl.runtime.threads import Spread, here
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)

_REVISION = 7
_SMALL = 10_000_000  # bytes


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
        self.own_names = [learner.name for learner in job.own_learners]
        self._made: dict[str, ModelFit] = {}  # by key
        self._begun: dict[str, Posterior] = {}  # by name

    @cached_property
    def keys(self) -> dict[str, str]:
        """By model, of the first fits of those that the study names."""
        return {learner.name: self.key_of(learner) for learner in self.learners}

    def key_of(self, learner: Learner, effort: str = "brief") -> str:
        choices = self.problem.choices
        numbers = [array_digest(values) for values in _numbers_read(learner, choices)]
        values = value_names(learner, choices.form, choices.columns)
        return digest(source_of(learner, choices.form), numbers, values, self.method, effort)

    @cached_property
    def method(self) -> list[Any]:
        """Point estimates depend neither on the groups nor on chance."""
        choices, options, job = self.problem.choices, self.options, self.inputs.job
        sequences = [tsv_text(choices.units), array_digest(choices.unit), array_digest(choices.lengths)]
        if options.pooling == "none":
            return [sequences, options.objective, options.erratic, _REVISION]
        sampling = options.model_dump(include={"scale", "evidence", "chains", "draws", "max_draws", "target_accept"})
        spreads = len(self.problem.cohort.variance_groups(options.variances).cells)
        return [sequences, sampling, spreads, cohort_digest(self.problem.cohort), job.engine, job.seed, _REVISION]

    def check(self) -> None:
        choices = self.problem.choices
        for learner in self.learners:
            self.problem.check(learner, learner.name in self.own_names)
            known = [f"{learner.name}.{name}" for name in value_names(learner, choices.form, choices.columns)]
            for name in self.options.other_values:
                if name.partition(".")[0] == learner.name and name not in known:
                    raise UsageError(f"The model {learner.name} has no value {name}. {suggestion(name, known)}")

    def candidate_names(self) -> tuple[list[str], list[str]]:
        """The parameters and the trial-wise values of the models that could give the regressors."""
        learners = [learner for learner in self.learners if self.options.regressors in (None, learner.name)]
        if self.options.searches and not self.options.regressors:
            search = Search(self.problem.choices, lambda _: ())
            others = [
                other
                for start in search.starts
                if start.rule in ("delta", "hmm")
                for other in search.toggled(start).values()
            ]
            learners += [recipe.learner for recipe in [*search.starts, *others]]
        parameters, choices = [name for learner in learners for name in learner.parameter_names], self.problem.choices
        values = [name for learner in learners for name in value_names(learner, choices.form, choices.columns)]
        return parameters, [*values, *self.options.other_values]

    def fit(self, learners: Sequence[Learner], store: FitStore, keep: bool) -> dict[str, ModelFit]:
        """These learners' fits, in their order. With `keep`, new ones are stored as they arrive.

        All get a brief one. Those that could matter then go on until they converge, and the winner until it is precise.
        """
        efforts: dict[str, Effort] = {learner.name: "brief" for learner in learners}
        while True:
            fits = self._at_efforts(learners, efforts, store, keep)
            if self.options.pooling == "none":
                return fits
            scores, precise = [fit.record.score for fit in fits.values()], self.settings.until_ample
            options, searched = self.options, self.searched(fits)
            if not (
                further := further_efforts(scores, efforts, searched, options.regressors, precise, options.other_models)
            ):
                self._begun.clear()
                return fits
            efforts |= further

    def searched(self, names: Iterable[str]) -> set[str]:
        """Those of these models that the study does not name."""
        return set(names) - {learner.name for learner in self.learners}

    def _at_efforts(
        self, learners: Sequence[Learner], efforts: Mapping[str, Effort], store: FitStore, keep: bool
    ) -> dict[str, ModelFit]:
        task, problem = self.inputs.task, self.problem
        keys = {learner.name: self.key_of(learner, efforts[learner.name]) for learner in learners}
        fits = {name: fit for name, key in keys.items() if (fit := self._made.get(key) or store.model(task, name, key))}
        # The largest go first, so that all end together.
        new = sorted((each for each in learners if each.name not in fits), key=problem.effort, reverse=True)
        if first := [learner for learner in learners if learner in new and efforts[learner.name] == "brief"]:
            self._announce(first)
        if again := [learner.name for learner in new if learner not in first]:
            log.info("Sampling %s further.", listed(again, 20))

        def fit_one(learner: Learner, spread: Spread) -> tuple[ModelFit, Posterior | None]:
            name = learner.name
            fit = problem.estimate(learner, spread, efforts[name], self._begun.pop(name, None))
            # A free thread makes the files beside the evidence.
            tasks = [
                partial(problem.scored, fit, spread),
                partial(_files, problem, task, keys[name], name, fit, spread),
            ]
            fit, files = spread(here, tasks)
            stored = _as_stored(problem, task, keys[name], learner, fit, files, name in self.own_names)
            return stored, fit.posterior if isinstance(fit, HierarchicalFit) else None

        workers, loading = self.inputs.job.workers, None if self.options.pooling == "none" else load_netcdf
        for fit, posterior in workers.coordinate(fit_one, new, problem.memory(learners), loading=loading):
            name = fit.record.model
            failure = "not converged so far" if efforts[name] == "brief" else "did not converge"
            log.info("%s: %s", name, fit.record.description.replace("did not converge", failure))
            members = store.put(fit.archive_name, fit.record, fit.members) if keep else fit.members
            fits[name] = self._made[keys[name]] = ModelFit(fit.record, members)
            if posterior and efforts[name] == "brief":
                self._hold(name, posterior, max(fits, key=lambda each: fits[each].record.score["nested"]))
        return {learner.name: fits[learner.name] for learner in learners}

    def _hold(self, name: str, posterior: Posterior, leader: str) -> None:
        """First stretches, so that none need be sampled again. In a large study only the best so far is held."""
        held = self._begun | {name: posterior}
        self._begun = {key: each for key, each in held.items() if key == leader or each.effects.nbytes < _SMALL}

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


def _files(problem: FitProblem, task: str, key: str, name: str, fit: Fit, spread: Spread) -> Files:
    files: Files = {}
    for suffix, table in fit.tables().items():
        files |= table_files(names.cohort_table(task, suffix, name), table, {"FitHash": key, "Converged": fit.usable})
    if not isinstance(fit, HierarchicalFit):
        return files
    if problem.settings.engine == "stan":
        model = fit.posterior.model
        files[names.model_file(task, name, "program.stan")] = stan_program(model).encode()
        data = stan_data(model, centring_for(model, approximate(model)[0]))
        files[names.model_file(task, name, "standata.json")] = json_bytes(data, indent=None)
    return files | {names.model_file(task, name, "posterior.nc"): posterior_bytes(fit.tree(spread), {"FitHash": key})}


def _as_stored(
    problem: FitProblem, task: str, key: str, learner: Learner, fit: Fit, files: Files, own: bool
) -> ModelFit:
    name, regressors = learner.name, fit.regressors
    record = ModelRecord(
        key=key,
        files=list(files),
        task=task,
        model=name,
        own=own,
        usable=fit.usable,
        description=fit.describe(),
        score={name: value.item() if isinstance(value, np.generic) else value for name, value in fit.score.items()},
        priors=list(map(vars, learner.parameters)),
        accounts=list(accounts_of(learner, problem.choices.form)),
        held=settings_in_words(learner),
        values=value_names(learner, problem.choices.form, problem.choices.columns),
        learning=learning_parameters(learner, problem.choices.form),
        levels={split.column: list(split.levels) for split in learner.splits},
        level_pairs=learner.level_pairs,
        shared=None if regressors.shared is None else regressors.shared.tolist(),
        exclusions=fit.exclusions,
    )
    members = {UNITS: tsv_text(problem.choices.units).encode(), draws_member(name): array_bytes(regressors.draws)}
    return ModelFit(record, files | members)
