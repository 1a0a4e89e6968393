"""A learner written out for a number of options. Everything that runs is derived from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import sympy
from sympy import Expr, Symbol

from bids_prl.learners.learner import Learner, Names, State, Trial

_TRIAL_TABLE = {"onset", "duration", "trial_type", "choice", "outcome", "side", "best", "context", "run", "session"}


@dataclass(frozen=True)
class Equations:
    """Parameters are prefixed p_ and states s_, which keeps them apart from other names in generated code."""

    parameters: tuple[Symbol, ...]
    state: tuple[Symbol, ...]
    inputs: tuple[Symbol, ...]  # the trial symbols in use
    chosen: tuple[Symbol, ...]
    initial: tuple[Expr, ...]
    utilities: tuple[Expr, ...]
    update: tuple[Expr, ...]
    values: tuple[tuple[str, Expr], ...]

    @property
    def input_names(self) -> list[str]:
        return [symbol.name for symbol in self.inputs]


@cache
def write_out(learner: Learner, options: int) -> Equations:
    parameters = {name: Symbol(f"p_{name}", real=True) for name in learner.parameter_names}
    p, trial = Names(**dict(learner.constants), **parameters), Trial.with_options(options)
    start = learner.initial(p, options)
    named = {
        name: sympy.symbols(f"s_{name}_1:{len(value) + 1}", real=True)
        if _is_list(value)
        else Symbol(f"s_{name}", real=True)
        for name, value in start.items()
    }
    state, now = _flatten(named), Names(**named)
    utilities = _flatten({"utilities": list(learner.utilities(p, now, trial))})
    update = _flatten({**named, **learner.update(p, now, trial)})
    values = {name: sympy.sympify(value, strict=True) for name, value in learner.values(p, now, trial).items()}

    if len(utilities) != options or len(update) != len(state):
        raise ValueError(
            "`utilities` must give one for each option, and `update` only entries that `initial` has, as long"
        )
    if sympy.Tuple(*utilities).has(trial.outcome, *trial.chosen):
        raise ValueError("`utilities` uses the choice or its outcome, which are not yet known")
    if "chosen_value" not in values or values.keys() & _TRIAL_TABLE:
        raise ValueError("`values` must name chosen_value, and none of the trial table's own columns")
    values.setdefault("prediction_error", trial.outcome - values["chosen_value"])
    used = sympy.Tuple(*trial.chosen, *utilities, *update, *values.values()).free_symbols
    return Equations(
        parameters=tuple(parameters.values()),
        state=state,
        inputs=tuple(sorted(used - {*parameters.values(), *state}, key=str)),
        chosen=tuple(trial.chosen),
        initial=_flatten(start),
        utilities=utilities,
        update=update,
        values=tuple(values.items()),
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence)


def _flatten(state: State) -> tuple[Expr, ...]:
    entries = (value if _is_list(value) else [value] for value in state.values())
    return tuple(sympy.sympify(item, strict=True) for entry in entries for item in entry)
