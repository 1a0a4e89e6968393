"""Fitting a study's learners, and the files that hold the results."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from bids_prl import __version__
from bids_prl.behavior.exclusions import Exclusion, announce, exclusion_table
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import FitWriter
from bids_prl.derivatives.formats import Files, digest, json_bytes, posterior_bytes, table_files
from bids_prl.errors import DataError, listed
from bids_prl.fitting.engines.stan_program import stan_data, stan_program
from bids_prl.fitting.evidence.comparison import Ranking, rank_models
from bids_prl.fitting.hierarchy.fit import HierarchicalFit
from bids_prl.fitting.hierarchy.summaries import posterior_tree
from bids_prl.fitting.learner_choice import choose_learners, load_learners, settings_of, source_of
from bids_prl.fitting.problem import FitProblem
from bids_prl.fitting.trialwise import PROBABILITIES, Regressors
from bids_prl.learners import LEARNERS, Learner, write_out
from bids_prl.stages.inputs import Inputs

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)


class CohortFit:
    def __init__(self, inputs: Inputs) -> None:
        job = inputs.job
        self.inputs, self.options = inputs, job.study.fit
        self.settings = settings_of(self.options, job.engine, job.seed)
        self.pooled = self.settings.pooling != "none"
        cohort = inputs.cohort
        try:
            self.problem = FitProblem(inputs.trials, cohort, self.settings)
        except DataError as error:
            raise DataError(f"{job.bids_dir}: {error}") from None
        own = [learner for path in job.learner_files for learner in load_learners(path)]
        self.learners = choose_learners(self.options, self.problem.choices, own)

    @property
    def recipe(self) -> list[Any]:
        """What a fit depends on besides its data and options. Point estimates involve no randomness."""
        sampler = [self.settings.engine, self.settings.sampling.seed] if self.pooled else []
        return [*map(self._source, self.learners), *sampler, vars(self.inputs.facts), __version__]

    def check(self) -> None:
        for learner in self.learners:
            if learner not in LEARNERS.values():
                self.problem.likelihood(learner)

    def candidate_names(self) -> tuple[list[str], list[str]]:
        """The parameters and the trial-wise values of the models that could give the regressors."""
        learners = [learner for learner in self.learners if self.options.regressors in (None, learner.name)]
        parameters = [name for learner in learners for name in learner.parameter_names]
        return parameters, [name for learner in learners for name in self._values(learner)]

    def _values(self, learner: Learner) -> list[str]:
        return [*dict(write_out(learner, self.problem.choices.options).values), *PROBABILITIES]

    def write(self, writer: FitWriter, identity: Mapping[str, Any]) -> None:
        inputs, task, stamp = self.inputs, self.inputs.task, {"FitHash": identity["FitHash"]}
        sizes = len(self.problem.choices.rows), self.problem.cohort.person.max() + 1
        log.info("Fitting %s to %d trials of %d people.", listed(learner.name for learner in self.learners), *sizes)
        if "side" in inputs.trials and "same_side_0" not in self.problem.choices.inputs and not self.options.models:
            sides = listed(inputs.trials["side"].dropna().unique())
            log.warning("Side stickiness needs two options that swap two sides, so it is not fitted. Sides: %s", sides)
        fits = self._fit_all(writer, stamp)
        scores, exclusions = [fit.score for fit in fits], [each for fit in fits for each in fit.exclusions]
        regressors = {fit.regressors.learner.name: fit.regressors for fit in fits if fit.regressors}
        announce(exclusions)
        exclusions = [*inputs.exclusions, *exclusions]
        ranking = rank_models(scores, self.settings)
        winner = regressors.get(self._driver(ranking) or "")
        model = winner.learner.name if winner else None
        tables = {
            "comparison": ranking.table.assign(regressors=ranking.table["model"] == model),
            "pairs": ranking.pairs,
        }
        for suffix, table in (tables | {"exclusions": exclusion_table(exclusions)}).items():
            if table is not None:
                writer.add(table_files(names.cohort_table(task, suffix), table, stamp))
        details = {
            **identity,
            "Model": model,
            "Values": self._values(winner.learner) if winner else [],
            "Priors": list(map(vars, winner.learner.parameters)) if winner else [],
            "Usable": list(regressors),
            "Caveats": ranking.caveats,
            "FeedbackApart": inputs.facts.feedback_apart,
            "ResponseTime": inputs.facts.response_time,
            "ForcedContexts": inputs.facts.forced_contexts,
            "Engine": self.settings.engine,
            "Seed": self.settings.sampling.seed,
            "Settings": inputs.job.study.model_dump(include={"events", "cohort", "fit"}),
            "Exclusions": list(map(vars, exclusions)),
            "Trials": inputs.trial_hashes,
            "Sources": [names.uri("raw", run.path, run.root) for run in inputs.runs],
            **inputs.job.output.provenance,
        }
        if winner:
            writer.add(_trial_files(inputs, winner, stamp))
        if winner and not self.pooled:
            recipe = [
                self._source(winner.learner),
                self.options.model_dump(include={"reset", "objective", "erratic"}),
                __version__,
            ]
            details["OwnHashes"] = {person: digest(trials, recipe) for person, trials in inputs.trial_hashes.items()}
        writer.finish(self.problem.choices.units, details)

    def _fit_all(self, writer: FitWriter, stamp: Mapping[str, Any]) -> list["_FittedModel"]:
        """In the order of the learners. Their files are stored as they arrive, and not kept."""
        task, fits = self.inputs.task, {}
        largest_first = sorted(self.learners, key=self.problem.effort, reverse=True)  # so that all end together
        results = self.inputs.job.workers.map(
            partial(_fit_model, self.problem, task, stamp), largest_first, None, self.problem.memory(self.learners)
        )
        for name, fit in zip((learner.name for learner in largest_first), results, strict=True):
            log.info("%s: %s", name, fit.description)
            writer.add(fit.files)
            if fit.posterior is not None:
                writer.add({names.model_file(task, name, "posterior.nc"): posterior_bytes(fit.posterior, stamp)})
            if fit.regressors:
                writer.add_draws(name, fit.regressors.draws)
            fits[name] = replace(fit, files={}, posterior=None)
        return [fits[learner.name] for learner in self.learners]

    def _driver(self, ranking: Ranking) -> str | None:
        """The model that gives the regressors."""
        if self.options.regressors or self.pooled or len(self.learners) == 1:
            return self.options.regressors or ranking.table["model"][0]
        ranking.caveats.append('There are no trial tables yet: name their model under [fit], as regressors = "NAME".')
        return None

    def _source(self, learner: Learner) -> str:
        return source_of(learner, self.problem.choices.options)


@dataclass(frozen=True)
class _FittedModel:
    """What is kept of a fit. It may come from another machine."""

    description: str
    score: dict[str, Any]
    files: Files
    posterior: "xr.DataTree | None"  # not yet as a file: on a Dask worker, xarray asks the cluster for a lock and fails
    regressors: Regressors | None
    exclusions: list[Exclusion]


def _fit_model(
    problem: FitProblem, task: str, stamp: Mapping[str, Any], learner: Learner, threads: int
) -> _FittedModel:
    fit, name = problem.fit(learner, threads), learner.name
    files: Files = {}
    draws = None
    for suffix, table in fit.tables().items():
        files |= table_files(names.cohort_table(task, suffix, name), table, {**stamp, "Converged": fit.usable})
    if isinstance(fit, HierarchicalFit):
        posterior = fit.posterior
        draws = posterior_tree(posterior)
        if problem.settings.engine == "stan":
            files[names.model_file(task, name, "program.stan")] = stan_program(posterior.model).encode()
            data = stan_data(posterior.model, posterior.centring)
            files[names.model_file(task, name, "standata.json")] = json_bytes(data, indent=None)
    regressors = fit.regressors if fit.usable else None
    return _FittedModel(fit.describe(), fit.score, files, draws, regressors, fit.exclusions)


def _trial_files(inputs: Inputs, regressors: Regressors, stamp: Mapping[str, Any]) -> Files:
    metadata = {**stamp, "Model": regressors.learner.name}
    if regressors.shared is not None:
        metadata["CohortParameters"] = dict(zip(regressors.learner.parameter_names, regressors.shared, strict=True))
    trials = inputs.trials.join(regressors.table()).drop(columns=["participant_id", "session"], errors="ignore")
    described = dict.fromkeys(trials, "A value that the model defines, or a column kept from the events.")
    sources = {run.key: names.uri("raw", run.path, run.root) for run in inputs.found}
    files: Files = {}
    for run, table in trials.groupby("run"):
        about = metadata | {"Sources": [sources[str(run)]]}
        files |= table_files(names.trial_table(str(run)), table.drop(columns="run"), about, described)
    return files
