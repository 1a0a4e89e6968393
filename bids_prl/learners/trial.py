"""One trial, as the symbols that a learner's equations are written in."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, S, Symbol

from bids_prl.behavior.task_form import TaskForm
from bids_prl.errors import InvalidValueError

COLUMN = "column_"  # begins the symbol of a further number
NEUTRAL = 0.5  # halfway between a loss and a win, or the ends of the rewards' range


@dataclass(frozen=True)
class Trial:
    """Sequences have a 0 or 1 for each option. What never varies in a task is a number, and not a symbol.

    Any other attribute is one of the study's `inputs`.
    """

    chosen: Sequence[Expr]
    offered: Sequence[Expr]
    same_stimulus: Sequence[Expr]
    same_side: Sequence[Expr]
    go: Sequence[Expr]
    outcome: Expr  # 1 for a win
    reward: Expr  # on the common scale; the outcome, where rewards are not graded
    forgone: Expr  # what the other option paid, on that scale
    forgone_shown: Expr
    forced: Expr

    @classmethod
    def of(cls, form: TaskForm) -> "Trial":
        def each(name: str) -> Sequence[Expr]:
            return sympy.symbols(f"{name}_:{form.options}", real=True)

        def one(name: str, varies: bool, otherwise: Expr = S.Zero) -> Expr:
            return Symbol(name, real=True) if varies else otherwise

        outcome = one("outcome", True)
        return cls(
            chosen=each("chosen"),
            offered=[S.One] * form.options if form.offered == "all" else each("offered"),
            same_stimulus=each("same_stimulus"),
            same_side=each("same_side"),
            go=each("go"),
            outcome=outcome,
            reward=one("reward", form.graded, outcome),
            forgone=one("forgone", form.forgone != "never"),
            forgone_shown=one("forgone_shown", form.forgone == "sometimes", S(int(form.forgone == "always"))),
            forced=one("forced", form.forced),
        )

    def __getattr__(self, name: str) -> Symbol:
        if name.startswith("_"):
            raise AttributeError(name)
        if not name.isascii():
            raise InvalidValueError(f"trial.{name} cannot be an input: use letters from a to z, digits and underscores")
        return Symbol(COLUMN + name, real=True)

    @property
    def passed_over(self) -> list[Expr]:
        """1 for the options that were on offer and not chosen."""
        return [offered - chosen for offered, chosen in zip(self.offered, self.chosen, strict=True)]

    def of_chosen(self, by_option: Sequence[Expr]) -> Expr:
        """The entry of the option that was chosen."""
        return sum(value * chosen for value, chosen in zip(by_option, self.chosen, strict=True))

    def of_unchosen(self, by_option: Sequence[Expr]) -> Expr:
        """The mean entry of the other options on offer."""
        total = sum(value * other for value, other in zip(by_option, self.passed_over, strict=True))
        return total / (sum(self.offered) - 1)


class IsPositive(sympy.Function):
    """1 above zero, and otherwise 0. Unlike SymPy's Heaviside, it has no spike for a derivative."""

    is_real = True

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        return S(int(bool(x > 0))) if x.is_number else None

    def fdiff(self, argindex: int = 1) -> Expr:
        return S.Zero


def larger(first: Expr, second: Expr) -> Expr:
    """SymPy's Max tries to order its arguments, which takes seconds for long ones."""
    above = IsPositive(first - second)
    return above * first + (1 - above) * second


def size(x: Expr) -> Expr:
    """The absolute value, which SymPy differentiates only for what it can prove to be real."""
    return (2 * IsPositive(x) - 1) * x
