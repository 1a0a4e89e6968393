"""A study's fits: those that it names and, by default, the best that a search finds."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from bids_prl.codegen.kernel import kernel_of
from bids_prl.derivatives import names
from bids_prl.derivatives.fits import FitStore, ModelFit
from bids_prl.derivatives.records import ModelRecord
from bids_prl.errors import DataError
from bids_prl.fitting.evidence.comparison import standing
from bids_prl.fitting.learner_choice import configured
from bids_prl.fitting.likelihood import compile_gradient
from bids_prl.fitting.search import Search
from bids_prl.learners import Learner, write_out
from bids_prl.learners.catalogue import Recipe
from bids_prl.runtime.threads import Spread
from bids_prl.stages.behavior.models import StudyModels

log = logging.getLogger(__name__)

Screened = tuple[float, list[float]]

_MOST_FAILURES = 3  # of full fits, before the search stops looking further down its list


@dataclass(frozen=True)
class Found:
    fits: dict[str, ModelFit]
    screened: list[dict[str, object]] = field(default_factory=list)  # the scores of the models that got no full fit
    terms: pd.DataFrame | None = None  # what each is worth


def find_fits(models: StudyModels, store: FitStore, keep: bool) -> Found:
    if not models.options.searches:
        return Found(models.fit(models.learners, store, keep))
    search = Search(
        models.problem.choices, partial(_screen, models, store, keep), [*models.own_names, *models.options.define]
    )
    log.info(
        "Searching among %s, with the terms %s.",
        ", ".join(dict.fromkeys(each.rule for each in search.starts)),
        ", ".join(search.terms),
    )
    search.run()
    if not search.rivals():
        raise DataError(f"{models.inputs.data.source}: there are too few trials to tell any model's parameters apart.")
    recipes = {recipe.name: recipe for recipe in search.rivals()}
    while True:
        found = {name: configured(recipe.learner, models.options) for name, recipe in recipes.items()}
        fits = models.fit(list((found | {each.name: each for each in models.learners}).values()), store, keep)
        evidence = {name: fit.record.score["nested"] for name, fit in fits.items() if fit.record.usable}
        winner = max(
            (recipe for name, recipe in recipes.items() if name in evidence),
            key=lambda each: standing(fits[each.name].record.score, recipes),
            default=None,
        )
        search.evaluate(search.toggled(winner).values() if winner else ())
        failed = [] if winner else list(recipes.values())
        wanted = [*search.rivals(failed), *(search.for_a_minority(winner) if winner else ())]
        more = {recipe.name: recipe for recipe in wanted if recipe.name not in recipes}
        if not more or len(failed) >= _MOST_FAILURES:
            break
        recipes |= more
    screened = [
        {"model": recipe.name, "log_evidence": score, "parameters": len(recipe.learner.parameters)}
        for recipe, score in search.scores.items()
        if recipe.name not in fits and np.isfinite(score)
    ]
    return Found(fits, screened, search.worth_of_terms(winner, evidence) if winner else None)


def _screen(models: StudyModels, store: FitStore, keep: bool, recipes: Sequence[Recipe]) -> Iterable[Screened]:
    """Estimates are stored as fits are, so that an interrupted search goes on where it was."""
    task, problem, workers = models.inputs.task, models.problem, models.inputs.job.workers
    learners = [configured(recipe.learner, models.options) for recipe in recipes]
    keys = {learner.name: models.key_of(learner, "screened") for learner in learners}
    earlier = {name: store.model(task, name, key) for name, key in keys.items()}

    def screen_one(learner: Learner, spread: Spread) -> Screened:
        name, key = learner.name, keys[learner.name]
        if stored := earlier[name]:
            return stored.record.score["screened"], stored.record.score["by_person"]
        total, people = problem.screen(learner, spread)
        if keep:
            score = {"screened": total, "by_person": people}
            record = ModelRecord(key=key, task=task, model=name, usable=False, score=score)
            store.put(names.fit_archive(task, key, name), record, {})
        return total, people

    equations = (write_out(learner, problem.choices.form) for learner in learners if not earlier[learner.name])
    workers.compile(compile_gradient, [each for each in equations if kernel_of(each).is_new])
    return workers.coordinate(screen_one, learners, label="Screening models")
