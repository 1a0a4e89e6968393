"""Fit, compare and simulate from a plain DataFrame."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import Reset
from bids_prl.behavior.exclusions import announce
from bids_prl.behavior.schedule import Schedule, named_schedule
from bids_prl.config.study_file import validate_study
from bids_prl.dataset.frame import read_frame
from bids_prl.errors import DataError, UsageError, listed, suggestion
from bids_prl.fitting.evidence.comparison import rank_models
from bids_prl.fitting.hierarchy.fit import HierarchicalFit
from bids_prl.fitting.hierarchy.summaries import posterior_tree
from bids_prl.fitting.learner_choice import choose_learners, settings_of
from bids_prl.fitting.priors import prior_of
from bids_prl.fitting.problem import Fit, FitProblem
from bids_prl.fitting.settings import FitSettings
from bids_prl.fitting.simulation import play
from bids_prl.learners import LEARNERS, Learner
from bids_prl.runtime.resources import available_cpus
from bids_prl.runtime.threads import single_threaded_blas

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Result:
    """One learner, fitted to a table of trials. The tables have the columns of the files that the app writes."""

    learner: Learner
    _fit: Fit = field(repr=False)
    _settings: FitSettings = field(repr=False)
    _trials: pd.DataFrame = field(repr=False)

    def __repr__(self) -> str:
        return f"<{self.learner.name}: {self._fit.describe()}>"

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return self._fit.tables()

    @property
    def parameters(self) -> pd.DataFrame:
        """One row for each person and parameter."""
        return self.tables["parameters"]

    @property
    def population(self) -> pd.DataFrame:
        """Cell means, slopes and standard deviations."""
        self._require_pooling()
        return self.tables["population"]

    @property
    def differences(self) -> pd.DataFrame:
        """Every difference of cells, main effect and interaction, with 75% and 95% HDIs."""
        self._require_pooling()
        return self.tables["differences"]

    @property
    def posterior(self) -> "xr.DataTree":
        """The draws, in ArviZ's layout."""
        return posterior_tree(self._require_pooling().posterior)

    @property
    def converged(self) -> bool:
        return self._fit.usable

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The trial-wise values, under the index and in the order of the data."""
        table = self._trials.reset_index(drop=True).join(self._fit.regressors.table()).set_axis(self._trials.index)
        return table.sort_values("row").drop(columns="row")

    def _require_pooling(self) -> HierarchicalFit:
        if not isinstance(self._fit, HierarchicalFit):
            raise UsageError('With pooling="none" there is no population and no posterior. See `parameters`.')
        return self._fit


def fit(
    data: pd.DataFrame,
    model: str | Learner = "dualStim",
    *,
    between: str | Sequence[str] | None = None,
    within: str | Sequence[str] = (),
    covariates: str | Sequence[str] = (),
    events: Mapping[str, Any] | None = None,
    engine: Literal["nutpie", "stan"] = "nutpie",
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Fit one learner to `data`, which has one row a trial, in order of time within each person.

    It needs the columns `participant_id` (or `subjID`), `choice` and `outcome`, and may have `session`, `run` (or
    `block`), `context` and `side`. `between`, `within` and `covariates` name further columns. `events` and `options`
    take the keys of a study description's [events] and [fit].
    """
    if engine not in ("nutpie", "stan"):
        raise UsageError(f"There is no engine named {engine}. {suggestion(engine, ['nutpie', 'stan'])}")
    if options.keys() & {"models", "regressors"}:
        raise UsageError("fit() takes one model. Call it once for each, and pass the results to compare().")
    name = model if isinstance(model, str) else model.name
    cohort_options = {"between": between, "within": within, "covariates": covariates}
    study = validate_study(
        {"events": events or {}, "cohort": cohort_options, "fit": options | {"models": name}}, "fit()"
    )
    trials, cohort = read_frame(data, study.events, study.cohort)
    settings = replace(settings_of(study.fit, engine, seed), progress=progress)
    problem = FitProblem(trials, cohort, settings)
    own = [] if isinstance(model, str) or model in LEARNERS.values() else [model]
    (learner,) = choose_learners(study.fit, problem.choices, own)
    with single_threaded_blas():
        fitted = problem.fit(learner, threads or available_cpus())
    announce(fitted.exclusions)
    if not fitted.usable:
        warnings.warn(f"{name} {fitted.describe()}. Do not use these results; try a larger max_draws.", stacklevel=2)
    return Result(learner, fitted, settings, trials)


def compare(results: Sequence[Result]) -> pd.DataFrame:
    """Rank fits of the same trials, best first: by evidence or, without pooling, by BIC."""
    first, names = results[0], [result.learner.name for result in results]

    def basis(result: Result) -> list[Any]:
        choices = result._trials[["participant_id", "choice", "outcome"]].reset_index(drop=True).to_json()
        return [choices, result._settings.pooling, result._settings.objective]

    if any(basis(result) != basis(first) for result in results):
        raise UsageError("compare() needs fits of the same trials, with the same pooling and objective.")
    labels = [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]
    ranking = rank_models(
        [r._fit.score | {"model": label} for r, label in zip(results, labels, strict=True)], first._settings
    )
    for caveat in ranking.caveats:
        warnings.warn(caveat, stacklevel=2)
    return ranking.table


def simulate(
    model: str | Learner | Result,
    parameters: pd.DataFrame | Mapping[str, Any] | None = None,
    *,
    schedule: str | Schedule = "zuhlsdorff2023",
    reset: Reset | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Play a task, and return trials that `fit` accepts.

    `parameters` has one row a player and one column a parameter; its other columns are copied to the trials.
    A `Result` brings its own, everyone's estimates, and the `reset` that it was fitted with.
    """
    if isinstance(model, Result):
        if model._settings.objective == "lesage":
            raise UsageError(
                'Lesage\'s objective is no likelihood, so its estimates cannot be simulated from. Use "map".'
            )
        if parameters is None:
            keys = list(model.parameters.filter(["participant_id", "session"]))
            parameters = model.parameters.pivot(index=keys, columns="parameter", values="mean").reset_index()
        reset = reset or model._settings.reset
        model = model.learner
    if isinstance(model, str) and model not in LEARNERS:
        raise UsageError(f"There is no model named {model}. {suggestion(model, LEARNERS)}")
    learner = LEARNERS[model] if isinstance(model, str) else model
    task = named_schedule(schedule) if isinstance(schedule, str) else schedule
    players = _players(learner, {} if parameters is None else parameters)
    trials = play(
        learner, players[learner.parameter_names].to_numpy(float), task, np.random.default_rng(seed), reset or "run"
    )
    labels = players.drop(columns=learner.parameter_names).iloc[trials.pop("player")].reset_index(drop=True)
    return labels.rename_axis(columns=None).join(trials)


def _players(learner: Learner, parameters: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    one_player = isinstance(parameters, Mapping) and all(map(np.isscalar, parameters.values()))
    players = pd.DataFrame([parameters] if one_player else parameters).reset_index(drop=True)
    if lacking := [name for name in learner.parameter_names if name not in players]:
        raise UsageError(f"{learner.name} needs `parameters` with {listed(lacking)}.")
    for parameter in learner.parameters:
        low, high = prior_of(parameter).support()
        if not players[parameter.name].between(low, high).all():
            raise DataError(f"Every {parameter.name} must be a number from {low:g} to {high:g}.")
    if "participant_id" not in players:
        players.insert(0, "participant_id", [f"sub-{i + 1:03}" for i in players.index])
    return players
