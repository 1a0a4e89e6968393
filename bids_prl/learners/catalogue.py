"""The rules and terms by name, and the models that are shipped."""

import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

from pydantic.alias_generators import to_camel

from bids_prl.errors import InvalidValueError, listed, suggestion
from bids_prl.learners import rules, terms
from bids_prl.learners.composition import compose
from bids_prl.learners.learner import Learner
from bids_prl.learners.observations import DIFFUSION, LAPSE
from bids_prl.learners.parts import Rule, Term


def _parts_in(package: ModuleType) -> dict[str, Any]:
    """Each file has one part, and gives it its name: pearce_hall.py holds PearceHall, which is "pearceHall"."""
    files = {to_camel(module.name): module.name for module in pkgutil.iter_modules(package.__path__)}
    modules = {name: import_module(f"{package.__name__}.{file}") for name, file in files.items()}
    return {name: getattr(module, name[0].upper() + name[1:])() for name, module in modules.items()}


RULES: dict[str, Rule] = _parts_in(rules)
TERMS: dict[str, Term] = _parts_in(terms)


def combine(name: str, rule: str, term_names: Sequence[str] = ()) -> Learner:
    for term in term_names:
        if term not in TERMS:
            raise InvalidValueError(f"there is no term {term}. {suggestion(term, TERMS)}")
        if list(term_names).count(term) > 1:
            raise InvalidValueError(f"it lists the term {term} twice. Remove one")
        if (needed := TERMS[term].needs) and needed not in RULES[rule].offers:
            suitable = listed(other for other, each in RULES.items() if needed in each.offers)
            raise InvalidValueError(
                f"the term {term} needs {needed}, which the rule {rule} lacks. Remove it, or use one of {suitable}"
            )
    return compose(name, RULES[rule], [TERMS[term] for term in term_names])


def _fictitious(name: str, *further: str) -> Learner:
    learner = combine(name, "delta", [*further, "counterfactual", "stimulus"]).fixing("counterfactual", 1)
    return replace(learner, options=2)


_SHIPPED = [
    combine("delta", "delta"),
    combine("deltaStim", "delta", ["stimulus"]),
    combine("dual", "delta", ["dual"]),
    combine("dualStim", "delta", ["dual", "stimulus"]),
    combine("dualSide", "delta", ["dual", "side"]),
    combine("dualStimSide", "delta", ["dual", "stimulus", "side"]),
    combine("ewa", "ewa"),
    combine("rwBias", "delta", ["bias"]),
    combine("hmm1", "hmm"),
    combine("hmm2", "hmm", ["delay"]),
    _fictitious("fictitious"),
    _fictitious("dualFictitious", "dual"),
    combine("pearceHall", "pearceHall"),
    combine("kalman", "kalman"),
    combine("hgf", "hgf"),
    combine("goNoGo", "delta", ["go", "pavlovian"]).observed_by(LAPSE),
    combine("rlddm", "delta").observed_by(DIFFUSION),
]
LEARNERS = {learner.name: learner for learner in _SHIPPED}
