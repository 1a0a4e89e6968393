"""A learner's likelihood as a Stan function."""

import re
from collections.abc import Mapping
from itertools import product
from textwrap import indent

import sympy
from sympy import Expr, Symbol
from sympy.printing.c import C99CodePrinter

from bids_prl.learners import Equations

_BY_OPTION = re.compile(r"(same_stimulus|same_side|offered|go)_(\d+)")

# Stan's keywords, and the names that the generated program uses itself.
_KEYWORDS = """array auto break complex continue data else export extern false fatal_error for functions generated if in
int jacobian lower matrix model multiplier offset ordered parameters print profile quantities real reject repeat return
row_vector simplex static struct target then transformed true tuple typedef until upper var vector void while"""
_OWN = """t T s choice outcome second logits same_stimulus same_side people units cells sequences trials cell person
unit first last effects covariates columns centring group groups offered go reward forgone forgone_shown forced feedback
response_time timed log_probability utilities advantage meant stray scaled"""
_TAKEN = frozenset(f"{_KEYWORDS} {_OWN}".split())


def stan_name(name: str) -> str:
    return f"{name}_" if name in _TAKEN else name


def further_inputs(equations: Equations) -> dict[str, bool]:
    """The data besides choices and outcomes, and whether each has a column for every option."""
    names = [*equations.input_names, *(["forced"] if equations.form.forced else [])]
    matches = {name: _BY_OPTION.fullmatch(name) for name in names if not re.fullmatch(r"outcome|chosen_\d+", name)}
    return {match[1] if match else name: bool(match) for name, match in matches.items()}


def choices_function(equations: Equations) -> str:
    """`choices_lpmf`, for one sequence. It branches on the choice, so only what changes is differentiated."""
    form, code = equations.form, _Printer(equations).doprint
    arguments = [
        "array[] int choice, array[] int outcome",
        *(f"{'matrix' if by_option else 'vector'} {name}" for name, by_option in further_inputs(equations).items()),
        ", ".join(f"real {code(parameter)}" for parameter in equations.parameters),
    ]
    start = [
        f"real {code(state)} = {code(value).replace('[t]', '[1]')};"
        for state, value in zip(equations.state, equations.initial, strict=True)
    ]
    plain = form.options == 2 and form.offered == "all" and not (form.forced or equations.diffusion or equations.lapse)
    declare, score, finish = _as_regression(equations) if plain else _trial_by_trial(equations)
    loop = indent("\n".join([*score, _branches(equations)]), "  ")
    body = "\n".join(["int T = size(choice);", *start, *declare, "for (t in 1:T) {", loop, "}", finish])
    signature = "real choices_lpmf(" + (",\n" + " " * 18).join(arguments) + ") {"
    return f"// One sequence of answered trials, from a fresh state.\n{signature}\n{indent(body, '  ')}\n}}"


def _as_regression(equations: Equations) -> tuple[list[str], list[str], str]:
    """What is declared, what is done on each trial, and what is returned."""
    code, (first, second) = _Printer(equations).doprint, equations.utilities
    learned, known = _split_off_data(sympy.collect(second - first, equations.parameters, sympy.factor_terms), equations)
    declare = ["vector[T] logits;  // in favour of option 2", "array[T] int second;"]
    score = [f"logits[t] = {code(learned)};", "second[t] = choice[t] == 2;"]
    if not known:
        return declare, score, "return bernoulli_logit_lpmf(second | logits);"
    columns = ",\n     ".join(f"({code(column).replace('[t', '[ : ')})'" for column in known.values())
    finish = (
        "// The terms that depend on no state join the logits as a regression, which is quicker.\n"
        f"return bernoulli_logit_glm_lpmf(second |\n    [{columns}]',\n"
        f"    logits, [{', '.join(map(code, known))}]');"
    )
    return declare, score, finish


def _trial_by_trial(equations: Equations) -> tuple[list[str], list[str], str]:
    form, code = equations.form, _Printer(equations).doprint
    everything = form.offered == "all"
    lines = [f"utilities[{k}] = {code(utility)};" for k, utility in enumerate(equations.utilities, 1)]
    if equations.diffusion:
        boundary, delay = (f"({code(each)})" if each.args else code(each) for each in equations.diffusion)
        both = "sum(utilities)" if everything else "offered[t] * utilities"
        # Beyond these bounds Stan's density underflows, and its gradient is NaN.
        lines.append(f"real scaled = (response_time[t] - {delay}) / square({boundary});")
        density = f"wiener_lpdf(response_time[t] | {boundary}, {delay}, 0.5, advantage)"
        meant = f"scaled > 0.0002 && scaled < 120\n    ? {density} : negative_infinity()"
        stray = "log(4 / pi()) - 2 * log1p(4 * square(response_time[t]))"
        if form.untimed:
            meant = f"timed[t] == 0 ? log_inv_logit({boundary} * advantage) : {meant}"
            stray = f"timed[t] == 0 ? -log(2) : {stray}"
        lines.append(f"real advantage = 2 * utilities[choice[t]] - {both};")
    else:
        logits = "utilities" if everything else "utilities - 1e6 * (1 - offered[t]')"
        meant = f"categorical_logit_lpmf(choice[t] | {logits})"
        stray = f"-log({form.options if everything else 'sum(offered[t])'})"
    lines.append(f"real meant = {meant};")
    if lapse := equations.lapse and code(equations.lapse):
        lines.append(f"real stray = log({lapse}) + ({stray});")
        lines.append(f"log_probability[t] = is_inf(meant) ? stray : log_sum_exp(stray, log1m({lapse}) + meant);")
    else:
        lines.append("log_probability[t] = meant;")
    if form.forced:
        lines = ["if (forced[t] == 0) {", indent("\n".join(lines), "  "), "}"]
    declare = [f"vector[{form.options}] utilities;", "vector[T] log_probability = zeros_vector(T);"]
    return declare, lines, "return sum(log_probability);"


def _split_off_data(log_odds: Expr, equations: Equations) -> tuple[Expr, dict[Symbol, Expr]]:
    """The terms that are one parameter times a sum of inputs, by parameter, and before them all the others."""
    known: dict[Symbol, Expr] = {}
    for term in sympy.Add.make_args(log_odds):
        factor, column = term.as_independent(*equations.inputs, as_Add=False)
        if factor in equations.parameters and all(
            a in equations.inputs or -a in equations.inputs for a in sympy.Add.make_args(column)
        ):
            known[factor] = known.get(factor, 0) + column
    return log_odds - sum(parameter * column for parameter, column in known.items()), known


def _branches(equations: Equations) -> str:
    branches, by_outcome = [], "outcome" in equations.input_names
    for option, outcome in product(range(len(equations.chosen)), (1, 0) if by_outcome else (0,)):
        known = {symbol: int(k == option) for k, symbol in enumerate(equations.chosen)} | {
            Symbol("outcome", real=True): outcome
        }
        updates = {state: update.subs(known) for state, update in zip(equations.state, equations.update, strict=True)}
        lines = _assignments(
            {state: update for state, update in updates.items() if update != state}, _Printer(equations)
        )
        condition = f"choice[t] == {option + 1}" + (f" && outcome[t] == {outcome}" if by_outcome else "")
        branches.append(f"if ({condition}) {{\n{indent(lines, '  ')}\n}}")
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
        matches = {s: _BY_OPTION.fullmatch(s.name) for s in equations.inputs}
        inputs = {s: f"{match[1]}[t, {int(match[2]) + 1}]" if match else f"{s}[t]" for s, match in matches.items()}
        self._names = parameters | states | inputs

    def doprint(self, expr: Expr, assign_to: None = None) -> str:
        return " ".join(super().doprint(expr).replace("*", " * ").replace("/", " / ").split())

    def _as_ordered_terms(self, expr: Expr, order: None = None) -> list[Expr]:
        """Positive terms first and short ones before long, as one would write them."""
        return sorted(expr.as_ordered_terms(), key=lambda term: (term.could_extract_minus_sign(), term.count_ops()))

    def _print_Symbol(self, symbol: Symbol) -> str:
        return self._names.get(symbol, symbol.name)

    def _print_IsPositive(self, step: Expr) -> str:
        return f"({self._print(step.args[0])} > 0 ? 1.0 : 0.0)"

    def _print_Float(self, number: sympy.Float) -> str:
        return repr(float(number))

    def _print_NumberSymbol(self, number: Expr) -> str:
        return repr(float(number))

    _print_Pi = _print_Exp1 = _print_NumberSymbol
