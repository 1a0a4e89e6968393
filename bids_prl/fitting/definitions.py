"""The models that a study defines from parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from bids_prl.config.events import kept_as
from bids_prl.config.study import Definition
from bids_prl.errors import InvalidValueError, UsageError, suggestion
from bids_prl.fitting.inputs import levels_in
from bids_prl.learners import Learner
from bids_prl.learners.catalogue import RULES, combine
from bids_prl.learners.learner import Split
from bids_prl.learners.observations import OBSERVATIONS


def defined_learner(
    name: str, definition: Definition, whole_models: Mapping[str, Learner], levels_of: Callable[[str], Sequence[str]]
) -> Learner:
    try:
        learner = _from_rule(name, definition, whole_models)
        if definition.observation:
            learner = learner.observed_by(OBSERVATIONS[definition.observation])
        for parameter, column in definition.by.items():
            if parameter in definition.fixed:
                raise InvalidValueError(f"{parameter} is both in `fixed` and in `by`. Remove one")
            learner = learner.split(Split(parameter, column, tuple(levels_of(column))))
        for parameter, value in definition.fixed.items():
            learner = learner.fixing(parameter, value)
    except InvalidValueError as error:
        raise UsageError(f"[fit.define.{name}]: {error}{'' if str(error)[-1] in '.?' else '.'}") from None
    return learner


def levels_among(trials: pd.DataFrame, column: str) -> list[str]:
    """Sorted. Words that differ only in case are one level."""
    if kept_as(column) not in trials:
        raise InvalidValueError(f"the trials have no values of {column}. Check the name in `by`")
    levels = levels_in(trials, column)
    if levels.isna().any():
        first = trials[levels.isna()].iloc[0]
        raise InvalidValueError(f"{column} is n/a on answered trials of {first.get('run', 'the table')}. Fill it in")
    return sorted({level.casefold(): level for level in reversed(levels.value_counts().index)}.values())


def _from_rule(name: str, definition: Definition, whole_models: Mapping[str, Learner]) -> Learner:
    rule, terms = definition.rule, definition.terms
    if rule in RULES:
        return combine(name, rule, terms)
    if rule not in whole_models:
        raise InvalidValueError(f"there is no rule {rule}. {suggestion(rule, RULES)}")
    if terms:
        raise InvalidValueError(f"{rule} is a whole model, and terms are added to a rule. {suggestion(rule, RULES)}")
    return replace(whole_models[rule], name=name)
