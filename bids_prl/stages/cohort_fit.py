"""Fitting a study's learners, and the files that hold the results."""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bids_prl.behavior.choices import encode_choices
from bids_prl.behavior.measures import measure
from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import FitWriter
from bids_prl.derivatives.formats import Files, posterior_bytes, table_files
from bids_prl.errors import DataError, UsageError, suggestion
from bids_prl.exclusions import exclusion_table
from bids_prl.fitting import summaries
from bids_prl.fitting.comparison import Fit, comparison_caveats, comparison_table, fit_hierarchy
from bids_prl.fitting.engine import Sampling
from bids_prl.fitting.hierarchy import Hierarchy
from bids_prl.fitting.likelihood import Likelihood, is_applicable, require_applicable
from bids_prl.fitting.nutpie_engine import sample_with_nutpie
from bids_prl.glm.default_designs import feedback_is_apart
from bids_prl.learners import LEARNERS, USUAL, Learner, write_out
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)


class CohortFit:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.options = inputs, inputs.job.study.fit
        self.choices = encode_choices(inputs.trials, self.options.reset, by_session=bool(inputs.cohort.within))
        self.cohort = inputs.cohort.select(self.choices.units)
        if len(people := self.cohort.table["participant_id"].unique()) < 2:
            raise DataError(
                f"{inputs.job.bids_dir} has events of {people[0]} alone, and one person is not a cohort. "
                "Fetch everyone's events, or give the cohort's fit with --fit-dir."
            )
        self.learners = self._learners()

    @property
    def learner_sources(self) -> list[str]:
        return [repr((each.name, each.parameters, write_out(each, self.choices.options))) for each in self.learners]

    def write(self, writer: FitWriter, identity: Mapping[str, Any]) -> None:
        inputs, task, options = self.inputs, self.inputs.task, self.options
        stamp = {"FitHash": identity["FitHash"]}
        sampling = Sampling(
            options.chains,
            draws=options.draws,
            target_accept=options.target_accept,
            seed=inputs.job.seed,
            threads=inputs.job.threads,
        )
        log.info(
            "Fitting %d models to %d trials of %d people.",
            len(self.learners),
            len(self.choices.rows),
            self.cohort.person.max() + 1,
        )
        scores, winner = [], None
        for learner in self.learners:
            model = Hierarchy(Likelihood(learner, self.choices), self.cohort)
            fit = fit_hierarchy(model, sampling, sample_with_nutpie, options.max_draws)
            log.info("%s: log evidence %.1f; %s", fit.name, fit.log_evidence, fit.posterior.describe_convergence())
            scores.append(fit.score)
            writer.add(_model_files(task, fit, stamp))
            eligible = fit.evidence and options.regressors in (None, fit.name)
            if eligible and (winner is None or fit.log_evidence > winner.log_evidence):
                winner = fit
        comparison = comparison_table(scores)
        comparison["regressors"] = comparison["model"] == (winner and winner.name)
        tables = {
            "measures": measure(inputs.trials),
            "exclusions": exclusion_table(inputs.exclusions),
            "comparison": comparison,
        }
        for suffix, table in tables.items():
            writer.add(table_files(names.cohort_table(task, suffix), table, stamp))
        if winner:
            shared = dict(zip(winner.posterior.model.learner.parameter_names, winner.cohort_parameters, strict=True))
            metadata = stamp | {"Model": winner.name, "CohortParameters": shared}
            writer.add(_trial_files(inputs.trials.join(winner.trialwise()), metadata))
        writer.finish(
            {
                **identity,
                "Model": winner and winner.name,
                "Caveats": comparison_caveats(comparison),
                "FeedbackApart": "feedback_onset" in inputs.trials and feedback_is_apart(inputs.trials),
                "Settings": inputs.job.study.model_dump(include={"events", "cohort", "fit"}),
                "Trials": inputs.trial_hashes,
            }
        )

    def _learners(self) -> list[Learner]:
        named = [*self.options.models, *filter(None, [self.options.regressors])]
        for name in named:
            if name not in LEARNERS:
                raise UsageError(f"[fit] names the model {name}, which does not exist. {suggestion(name, LEARNERS)}")
            require_applicable(LEARNERS[name], self.choices)
        usual = [] if self.options.models else [n for n in USUAL if is_applicable(LEARNERS[n], self.choices)]
        return [LEARNERS[name] for name in dict.fromkeys([*usual, *named])]


def _model_files(task: str, fit: Fit, stamp: Mapping[str, Any]) -> Files:
    metadata = {**stamp, "Converged": fit.posterior.converged}
    files = {names.posterior(task, fit.name): posterior_bytes(summaries.posterior_tree(fit.posterior), stamp)}
    for suffix, make in (
        ("parameters", summaries.parameter_table),
        ("population", summaries.population_table),
        ("differences", summaries.difference_table),
    ):
        files |= table_files(names.cohort_table(task, suffix, fit.name), make(fit.posterior), metadata)
    return files


def _trial_files(trials: pd.DataFrame, metadata: Mapping[str, Any]) -> Files:
    files: Files = {}
    described = dict.fromkeys(trials, "A trial-wise value that the model defines.")
    for run, table in trials.drop(columns=["participant_id", "session"], errors="ignore").groupby("run"):
        files |= table_files(names.trial_table(str(run)), table.drop(columns="run"), metadata, described)
    return files
