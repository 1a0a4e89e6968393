"""Model-based fMRI of probabilistic reversal learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that the command line starts at once.
_PUBLIC = dict.fromkeys(["fit", "compare", "simulate", "Result"], "api") | {"Schedule": "behavior.schedule"}
_PUBLIC |= dict.fromkeys(["Learner", "Parameter"], "learners")

__all__ = ["Learner", "Parameter", "Result", "Schedule", "compare", "fit", "simulate"]

if TYPE_CHECKING:
    from bids_prl.api import Result, compare, fit, simulate
    from bids_prl.behavior.schedule import Schedule
    from bids_prl.learners import Learner, Parameter


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
