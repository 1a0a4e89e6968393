"""The density of one response and its slopes, as lines of a kernel.

The lines read `arguments`, and leave the density as exp(`exponent`) / `divisor`. For each argument x they leave the
slope of its log as `by_x`. A logit is an option's utility less that of the first.
"""

from dataclasses import dataclass

import sympy
from sympy import Expr

from bids_prl.learners import Equations


@dataclass(frozen=True)
class Response:
    arguments: dict[str, Expr]
    lines: list[str]
    bounded: bool  # whether the divisor lies between 1 and the number of options


def response_of(equations: Equations) -> Response:
    form, (first, *others) = equations.form, equations.utilities
    if form.offered == "pairs":  # the chosen option against the other
        signs = (2 * chosen - offered for chosen, offered in zip(equations.chosen, equations.offered, strict=True))
        logits, second = [sum(s * u for s, u in zip(signs, equations.utilities, strict=True))], "1.0"
    else:
        logits, second = [utility - first for utility in others], str(equations.chosen[1])
    arguments = {f"logit_{k}": sympy.collect(logit, equations.parameters) for k, logit in enumerate(logits, 1)}
    if equations.diffusion:
        arguments["boundary"], arguments["non_decision"] = equations.diffusion
        lines = _diffusion(second, form.untimed)
    else:
        lines = _logistic(second) if form.binary else _softmax(equations)
    if equations.lapse == 0:
        return Response(arguments, lines, not equations.diffusion)
    return Response(arguments | {"lapse": equations.lapse}, lines + _lapses(equations, list(arguments)), False)


def _logistic(second: str) -> list[str]:
    """Weights are relative to the largest, so that no logit is ever clamped."""
    return [
        "lesser = exp(-abs(logit_1))",
        f"exponent = {second} * logit_1 - max(logit_1, 0.0)",
        "divisor = 1.0 + lesser",
        f"by_logit_1 = {second} - (1.0 if logit_1 > 0.0 else lesser) / divisor",
        "numerator = lesser if exponent < 0.0 else 1.0",
    ]


def _softmax(equations: Equations) -> list[str]:
    chosen, options = equations.chosen, range(len(equations.chosen))
    logits = ["0.0", *(f"logit_{k}" for k in options[1:])]
    allowed = [
        logit if offered == 1 else f"({logit} if {offered} != 0.0 else -1e300)"
        for logit, offered in zip(logits, equations.offered, strict=True)
    ]
    return [
        f"largest = max({', '.join(allowed)})",
        *(f"weight_{k} = exp({allowed[k]} - largest)" for k in options),
        f"exponent = {' + '.join(f'{chosen[k]} * logit_{k}' for k in options[1:])} - largest",
        f"divisor = {' + '.join(f'weight_{k}' for k in options)}",
        "inverse = 1.0 / divisor",
        *(f"by_logit_{k} = {chosen[k]} - weight_{k} * inverse" for k in options[1:]),
        f"numerator = {' + '.join(f'{chosen[k]} * weight_{k}' for k in options)}",
    ]


def _diffusion(second: str, untimed: bool) -> list[str]:
    passage = "first_passage(response_time - non_decision, boundary, drift)"
    return [
        f"sign = 2.0 * {second} - 1.0",
        "drift = sign * logit_1",
        "exponent, divisor, by_time, by_boundary, by_drift = "
        + (f"either(timed != 0.0, {passage}, any_passage(boundary, drift))" if untimed else passage),
        "by_logit_1 = sign * by_drift",
        "by_non_decision = -by_time",
        "numerator = exp(exponent)",
    ]


def _lapses(equations: Equations, arguments: list[str]) -> list[str]:
    """Mix in responses at random. `numerator` is exp(`exponent`)."""
    form = equations.form
    stray = "0.5" if form.binary else f"1.0 / ({sum(equations.offered)})"
    if equations.diffusion:
        stray = "(4 / math.pi) / (1.0 + 4.0 * response_time**2) ** 2"
        stray += " if timed != 0.0 else 0.5" if form.untimed else ""
    return [
        f"stray = ({stray}) * divisor",
        "inverse = 1.0 / (numerator + lapse * (stray - numerator))",
        "by_lapse = (stray - numerator) * inverse",
        "meant = (1.0 - lapse) * numerator * inverse",
        *(f"by_{name} *= meant" for name in arguments),
        "exponent = 0.0",
        "divisor *= inverse",
    ]
