"""Findings among the parameters and the measures, with the checks of their headlines."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import pandas as pd

from bids_prl.derivatives.fits import CohortFit
from bids_prl.findings.finding import Finding
from bids_prl.findings.measures import anova_findings
from bids_prl.findings.parameters import parameter_findings
from bids_prl.fitting.hierarchy.summaries import posterior_tree
from bids_prl.fitting.inputs import is_applicable
from bids_prl.fitting.learner_choice import settings_of
from bids_prl.fitting.problem import FitProblem
from bids_prl.learners import Learner
from bids_prl.stages.behavior.comparison import learner_of, original_learner
from bids_prl.stages.behavior.conventional import f_tests, measures_to_test
from bids_prl.stages.findings.checks import with_runners_up, without_flagged
from bids_prl.stages.inputs import Inputs

log = logging.getLogger(__name__)


def behavior_findings(inputs: Inputs, fit: CohortFit) -> list[Finding]:
    data, tests = inputs.data, _Tests(inputs, fit)
    compares_people = data.cohort.factors or data.cohort.covariates
    if not (compares_people or (fit.record.model and fit.winner.record.level_pairs)):
        return []
    flagged = {flag.participant_id for flag in data.flags} & set(data.session_keys["participant_id"])
    findings = _checked(tests.of_measures(), flagged, tests.of_measures) if compares_people else []
    if not (model := fit.record.model):
        return findings
    rivals = cache(tests.of_stored)

    def in_runners_up(finding: Finding) -> Finding:
        holds = {name: _repeats(finding, rivals(name)) for name in fit.runners_up}
        return with_runners_up(finding, fit, holds, f"There is no {finding.variable} in {{}}.")

    parameters = [in_runners_up(each) if each.headline else each for each in tests.of_winner()]
    return [*_checked(parameters, flagged, partial(tests.refitted, model)), *findings]


@dataclass(frozen=True)
class _Tests:
    inputs: Inputs
    fit: CohortFit

    def of_measures(self, left_out: Collection[str] = ()) -> list[Finding]:
        return self._by_f_tests(*measures_to_test(self.inputs.data), left_out)

    def of_winner(self) -> list[Finding]:
        """From the default hierarchy, where the study's own shares its spreads or clips its parameters."""
        model, options, cohort = self.fit.require_model(), self.fit.record.settings.fit, self.inputs.data.cohort
        stored = self.of_stored(model)
        if options.gives_headlines(cohort):
            return stored
        default = {finding.name: finding for finding in self.refitted(model)}
        note = "The default hierarchy, which headlines come from, did not converge or lacks its --learner."
        return [
            replace(default[each.name], p_configured=each.p)
            if each.name in default
            else Finding(
                "parameters",
                each.variable,
                each.comparison,
                "could not be tested",
                p_configured=each.p,
                model=model,
                note=note,
            )
            for each in stored
        ]

    def of_stored(self, model: str, left_out: Collection[str] = ()) -> list[Finding]:
        fit, data = self.fit.models[model], self.inputs.data
        if self.fit.record.settings.fit.pooling != "none":
            names = list(fit.table("parameters")["parameter"].unique())
            return parameter_findings(fit.posterior, data.cohort, model, names, fit.record.level_pairs)
        table = fit.estimates.merge(data.session_keys)
        return self._by_f_tests(table, fit.record.parameters, left_out, model)

    def refitted(self, model: str, left_out: Collection[str] = ()) -> list[Finding]:
        """There are none where the others cannot be fitted."""
        job, data, options = self.inputs.job, self.inputs.data, self.fit.record.settings.fit
        if options.pooling == "none":
            return self.of_stored(model, left_out)
        trials = data.trials[~data.trials["participant_id"].isin(left_out)]
        learner, others = (
            self._for_link_scale(model),
            data.cohort.table[~data.cohort.table["participant_id"].isin(left_out)],
        )
        if learner is None or others["participant_id"].nunique() < 2:
            return []
        log.info(
            "Fitting %s again, %s.", model, "without the flagged people" if left_out else "by the default hierarchy"
        )
        settings = replace(settings_of(options, job.engine, job.seed), scale="link", variances="separate")
        settings = replace(settings, until_ample=settings.until_ample and not left_out)  # a check is not reported
        problem = FitProblem(trials, data.cohort, settings)
        if not is_applicable(learner, problem.choices):
            return []
        (posterior,) = job.workers.coordinate(problem.sample, [learner])
        if not posterior.converged:
            return []
        return parameter_findings(
            posterior_tree(posterior), problem.cohort, model, learner.parameter_names, learner.level_pairs
        )

    def _for_link_scale(self, model: str) -> Learner | None:
        """Priors on spreads that a study gave for the natural scale mean something else on this one."""
        options, own = self.fit.record.settings.fit, self.inputs.job.own_learners
        learner = learner_of(self.fit.models[model], options, own)
        if learner is None or options.scale == "link":
            return learner
        original = original_learner(model, self.fit.models[model].record.levels, options, own) or learner
        return learner.configured(
            {parameter.name: {"spread": parameter.spread} for parameter in original.parameters}, {}
        )

    def _by_f_tests(
        self, table: pd.DataFrame, columns: Sequence[str], left_out: Collection[str], model: str | None = None
    ) -> list[Finding]:
        kept = table[~table["participant_id"].isin(left_out)].reset_index(drop=True)
        variances = self.inputs.job.study.behavior.variances
        tests = f_tests(self.inputs.data, kept, columns, variances)
        return anova_findings(tests, "parameters" if model else "measures", model, variances == "pooled")


def _checked(
    findings: list[Finding], flagged: set[str], without: Callable[[Collection[str]], list[Finding]]
) -> list[Finding]:
    others = without(flagged) if flagged and any(finding.headline for finding in findings) else []
    return [without_flagged(each, flagged, _repeats(each, others)) if each.headline else each for each in findings]


def _repeats(finding: Finding, others: Sequence[Finding]) -> bool | None:
    same = [other for other in others if other.name == finding.name and other.p is not None]
    return finding.is_repeated_by(same[0]) if same else None
