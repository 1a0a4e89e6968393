"""A learner written out for one form of task. Everything that runs is derived from this."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

import sympy
from sympy import Expr, S, Symbol

from bids_prl.behavior.task_form import TaskForm
from bids_prl.learners.learner import Learner, Names, State
from bids_prl.learners.trial import Trial

FEEDBACK, RESPONSE_TIME, TIMED = sympy.symbols("feedback response_time timed", real=True)

_TRIAL_TABLE = {"onset", "duration", "trial_type", "choice", "outcome", "side", "best", "context", "run", "session"}


@dataclass(frozen=True)
class Equations:
    """Parameters are prefixed p_ and states s_, which keeps them apart from other names in generated code."""

    form: TaskForm
    parameters: tuple[Symbol, ...]
    state: tuple[Symbol, ...]
    inputs: tuple[Symbol, ...]  # the trial symbols in use
    chosen: tuple[Symbol, ...]
    offered: tuple[Expr, ...]
    initial: tuple[Expr, ...]  # any inputs are those of the first trial
    utilities: tuple[Expr, ...]
    lapse: Expr
    diffusion: tuple[Expr, Expr] | None  # the boundary and the non-decision time
    update: tuple[Expr, ...]
    values: tuple[tuple[str, Expr], ...]
    of_feedback: tuple[str, ...]  # the values that a trial without feedback lacks

    @cached_property
    def text(self) -> str:
        """For hashing."""
        return _spelled(tuple(getattr(self, each.name) for each in fields(self)))

    @property
    def input_names(self) -> list[str]:
        return [symbol.name for symbol in self.inputs]


def level_symbol(name: str) -> Symbol:
    """1 on the trials that take this part of a split parameter."""
    return Symbol(f"takes_{name}", real=True)


@cache
def write_out(learner: Learner, form: TaskForm) -> Equations:
    parameters = {name: Symbol(f"p_{name}", real=True) for name in learner.parameter_names}
    known = dict(learner.constants) | {name: _exact(value) for name, value in learner.fixed} | parameters
    for split in learner.splits:
        known[split.parameter] = sum(level_symbol(name) * known[name] for name in split.names)
    p, trial = Names(**known), Trial.of(form)
    start = learner.initial(p, form.options)
    named = {
        name: sympy.symbols(f"s_{name}_1:{len(value) + 1}", real=True)
        if _is_list(value)
        else Symbol(f"s_{name}", real=True)
        for name, value in start.items()
    }
    state, now = _flatten(named), Names(**named)
    utilities = _flatten({"utilities": list(learner.utilities(p, now, trial))})
    update, silent = (_flatten({**named, **step(p, now, trial)}) for step in (learner.update, learner.without_feedback))
    values = {name: sympy.sympify(value, strict=True) for name, value in learner.values(p, now, trial).items()}

    feedback = sympy.Tuple(trial.outcome, trial.reward, trial.forgone).free_symbols
    if len(utilities) != form.options or not len(update) == len(silent) == len(state):
        raise ValueError(
            "`utilities` must give one for each option, and `update` only entries that `initial` has, as long"
        )
    if sympy.Tuple(*utilities).has(*feedback, *trial.chosen):
        raise ValueError("`utilities` uses the choice or its outcome, which are not yet known")
    if sympy.Tuple(*silent).has(*feedback):
        raise ValueError("`without_feedback` uses the outcome, which such a trial lacks")
    if "chosen_value" not in values or values.keys() & _TRIAL_TABLE:
        raise ValueError("`values` must name chosen_value, and none of the trial table's own columns")
    received = trial.reward if sympy.Tuple(*update).has(trial.reward) else trial.outcome
    values.setdefault("prediction_error", received - values["chosen_value"])
    values.setdefault("unsigned_error", sympy.Abs(values["prediction_error"], evaluate=False))
    if form.silent:
        update = tuple(a if a == b else b + FEEDBACK * (a - b) for a, b in zip(update, silent, strict=True))

    observed = {each.name: S(known[each.name]) for each in learner.observation.parameters}
    diffusion = (observed["boundary"], observed["non_decision"]) if learner.observation.timed else None
    times = [RESPONSE_TIME, *([TIMED] if form.untimed else [])] if diffusion else []
    initial = _flatten(start)
    expressions = [*initial, *utilities, *observed.values(), *update, *values.values()]
    used = sympy.Tuple(*trial.chosen, *trial.offered, *times, *expressions).free_symbols
    return Equations(
        form=form,
        parameters=tuple(parameters.values()),
        state=state,
        inputs=tuple(sorted(used - {*parameters.values(), *state}, key=str)),
        chosen=tuple(trial.chosen),
        offered=tuple(trial.offered),
        initial=initial,
        utilities=utilities,
        lapse=observed.get("lapse", S.Zero),
        diffusion=diffusion,
        update=update,
        values=tuple(sorted(values.items(), key=lambda pair: pair[0] not in ("chosen_value", "prediction_error"))),
        of_feedback=tuple(name for name, value in values.items() if value.has(*feedback)),
    )


def _spelled(part: object) -> str:
    if isinstance(part, tuple):
        return f"({','.join(map(_spelled, part))})"
    return _spelled_expression(part) if isinstance(part, sympy.Basic) else repr(part)


@cache
def _spelled_expression(expression: sympy.Basic) -> str:
    """Models share most of their parts, which SymPy's printer would spell out anew each time."""
    return type(expression).__name__ + _spelled(expression.args) if expression.args else str(expression)


def _exact(value: float) -> Expr:
    """SymPy drops a factor of 1, but not one of 1.0."""
    return S(int(value) if value == int(value) else value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence)


def _flatten(state: State) -> tuple[Expr, ...]:
    entries = (value if _is_list(value) else [value] for value in state.values())
    return tuple(sympy.sympify(item, strict=True) for entry in entries for item in entry)
