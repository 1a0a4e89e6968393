"""A learner's likelihood as a Stan function."""

from collections.abc import Mapping
from itertools import product
from textwrap import indent

import sympy
from sympy import Expr, Symbol
from sympy.printing.c import C99CodePrinter

from bids_prl.learners import Equations

HISTORY = ("same_stimulus", "same_side")

# Stan's keywords, and the names that the generated program uses itself.
_KEYWORDS = """array auto break complex continue data else export extern false fatal_error for functions generated if in
int jacobian lower matrix model multiplier offset ordered parameters print profile quantities real reject repeat return
row_vector simplex static struct target then transformed true tuple typedef until upper var vector void while"""
_OWN = """t T s choice outcome second logits same_stimulus same_side people units cells sequences trials cell person
unit first last effects covariates columns centring group groups"""
_TAKEN = frozenset(f"{_KEYWORDS} {_OWN}".split())


def stan_name(name: str) -> str:
    return f"{name}_" if name in _TAKEN else name


def history_in_use(equations: Equations) -> list[str]:
    return [name for name in HISTORY if f"{name}_0" in equations.input_names]


def choices_function(equations: Equations) -> str:
    """`choices_lpmf`, for one sequence. It branches on the choice, so only what changes is differentiated."""
    options, code = len(equations.chosen), _Printer(equations).doprint
    arguments = [
        "array[] int choice, array[] int outcome",
        *(f"matrix {name}" for name in history_in_use(equations)),
        ", ".join(f"real {code(parameter)}" for parameter in equations.parameters),
    ]
    start = [
        f"real {code(state)} = {code(value)};" for state, value in zip(equations.state, equations.initial, strict=True)
    ]
    if options == 2:
        log_odds = sympy.collect(
            equations.utilities[1] - equations.utilities[0], equations.parameters, sympy.factor_terms
        )
        learned, known = _split_off_data(log_odds, equations)
        declare = ["vector[T] logits;  // in favour of option 2", "array[T] int second;"]
        score = [f"logits[t] = {code(learned)};", "second[t] = choice[t] == 2;"]
        finish = "return bernoulli_logit_lpmf(second | logits);"
        if known:
            columns = ",\n     ".join(f"({code(column).replace('[t,', '[ : ,')})'" for column in known.values())
            finish = (
                "// The terms that depend on no state join the logits as a regression, which is quicker.\n"
                f"return bernoulli_logit_glm_lpmf(second |\n    [{columns}]',\n"
                f"    logits, [{', '.join(map(code, known))}]');"
            )
    else:
        declare = [f"vector[{options}] logits;", "vector[T] log_probability;"]
        score = [f"logits[{k}] = {code(utility)};" for k, utility in enumerate(equations.utilities, 1)]
        score.append("log_probability[t] = categorical_logit_lpmf(choice[t] | logits);")
        finish = "return sum(log_probability);"
    loop = indent("\n".join([*score, _branches(equations)]), "  ")
    body = "\n".join(["int T = size(choice);", *start, *declare, "for (t in 1:T) {", loop, "}", finish])
    signature = "real choices_lpmf(" + (",\n" + " " * 18).join(arguments) + ") {"
    return f"// One sequence of answered trials, from a fresh state.\n{signature}\n{indent(body, '  ')}\n}}"


def _split_off_data(log_odds: Expr, equations: Equations) -> tuple[Expr, dict[Symbol, Expr]]:
    """The terms that are one parameter times a sum of inputs, by parameter, and before them all the others."""
    known = {}
    for term in sympy.Add.make_args(log_odds):
        factor, column = term.as_independent(*equations.inputs, as_Add=False)
        if factor in equations.parameters and all(
            a in equations.inputs or -a in equations.inputs for a in sympy.Add.make_args(column)
        ):
            known[factor] = column
    return log_odds - sum(parameter * column for parameter, column in known.items()), known


def _branches(equations: Equations) -> str:
    branches = []
    for option, outcome in product(range(len(equations.chosen)), (1, 0)):
        known = {symbol: int(k == option) for k, symbol in enumerate(equations.chosen)} | {
            Symbol("outcome", real=True): outcome
        }
        updates = {state: update.subs(known) for state, update in zip(equations.state, equations.update, strict=True)}
        lines = _assignments(
            {state: update for state, update in updates.items() if update != state}, _Printer(equations)
        )
        branches.append(f"if (choice[t] == {option + 1} && outcome[t] == {outcome}) {{\n{indent(lines, '  ')}\n}}")
    return " else ".join(branches)


def _assignments(updates: Mapping[Symbol, Expr], printer: "_Printer") -> str:
    """Every right-hand side must see the old state."""
    code, states = printer.doprint, list(updates)
    shared, values = sympy.cse(list(updates.values()), order="none")
    while trivial := next((pair for pair in shared if sympy.count_ops(pair[1]) < 2), None):
        shared = [(name, value.subs(*trivial)) for name, value in shared if name != trivial[0]]
        values = [value.subs(*trivial) for value in values]
    renamed = {name: Symbol(f"term_{i}") for i, (name, _) in enumerate(shared, 1)}
    values = [value.subs(renamed) for value in values]
    lines = [f"real {renamed[name]} = {code(value.subs(renamed))};" for name, value in shared]
    if any(value.has(*states[:i]) for i, value in enumerate(values)):
        lines += [f"real next_{code(state)} = {code(value)};" for state, value in zip(states, values, strict=True)]
        values = [Symbol(f"next_{code(state)}") for state in states]
    return "\n".join(
        [*lines, *(f"{code(state)} = {code(value)};" for state, value in zip(states, values, strict=True))]
    )


class _Printer(C99CodePrinter):
    """Stan's arithmetic is C's."""

    def __init__(self, equations: Equations) -> None:
        super().__init__({"math_macros": {}, "user_functions": {"Abs": "abs"}})
        parameters = {symbol: stan_name(symbol.name[2:]) for symbol in equations.parameters}
        states = {
            s: stan_name(s.name[2:]) + ("_now" if stan_name(s.name[2:]) in parameters.values() else "")
            for s in equations.state
        }
        inputs = {s: (s.name.rpartition("_")) for s in equations.inputs}
        self._names = (
            parameters | states | {s: f"{name}[t, {int(k) + 1}]" for s, (name, _, k) in inputs.items() if name}
        )

    def doprint(self, expr: Expr, assign_to: None = None) -> str:
        return " ".join(super().doprint(expr).replace("*", " * ").replace("/", " / ").split())

    def _as_ordered_terms(self, expr: Expr, order: None = None) -> list[Expr]:
        """Positive terms first and short ones before long, as one would write them."""
        return sorted(expr.as_ordered_terms(), key=lambda term: (term.could_extract_minus_sign(), term.count_ops()))

    def _print_Symbol(self, symbol: Symbol) -> str:
        return self._names.get(symbol, symbol.name)

    def _print_Float(self, number: sympy.Float) -> str:
        return repr(float(number))

    def _print_NumberSymbol(self, number: Expr) -> str:
        return repr(float(number))

    _print_Pi = _print_Exp1 = _print_NumberSymbol
