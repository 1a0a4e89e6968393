"""The Python API. Bad input raises a `bids_prl.errors.UserError`, and nothing else."""

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from pydantic import InstanceOf, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from bids_prl.behavior.choices import Reset
from bids_prl.behavior.exclusions import announce
from bids_prl.behavior.schedule import Schedule, named_schedule
from bids_prl.behavior.script import Script
from bids_prl.config.study import MODEL_SETS
from bids_prl.config.study_file import load_study, study_from, validate_study
from bids_prl.dataset.frame import read_frame
from bids_prl.dataset.layout import parse_entities
from bids_prl.derivatives import names
from bids_prl.derivatives.output import Output
from bids_prl.derivatives.results import published_fit
from bids_prl.errors import CannotCreateError, DataError, MissingInputError, UsageError, listed, suggestion
from bids_prl.fitting.definitions import defined_learner, levels_among
from bids_prl.fitting.evidence.comparison import rank_models
from bids_prl.fitting.hierarchy.fit import HierarchicalFit
from bids_prl.fitting.hierarchy.summaries import posterior_tree
from bids_prl.fitting.learner_choice import checked_learner, choose_learners, load_learners, settings_of
from bids_prl.fitting.problem import FitProblem
from bids_prl.fitting.simulation import play
from bids_prl.learners import LEARNERS, Learner
from bids_prl.learners.catalogue import learner_named
from bids_prl.results import Analysis, Result
from bids_prl.runtime.progress import quietly
from bids_prl.runtime.resources import available_cpus
from bids_prl.runtime.threads import over_threads, single_threaded_blas
from bids_prl.runtime.workers import Workers
from bids_prl.stages.job import Job
from bids_prl.stages.levels import run_level

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

Frame = InstanceOf[pd.DataFrame]
Engine = Literal["nutpie", "stan"]
Learners = Sequence[InstanceOf[Learner] | Path]


def _checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Hold the arguments to their annotations, and give each in that form."""
    signature, adapter = inspect.signature(function), functools.cache(TypeAdapter)

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            given = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise UsageError(f"{function.__name__}(): {error}. See help({function.__name__}).") from None
        for name, value in given.arguments.items():
            try:
                given.arguments[name] = adapter(signature.parameters[name].annotation).validate_python(value)
            except ValidationError as error:
                wanted = "; ".join(dict.fromkeys(problem["msg"] for problem in error.errors()))
                raise UsageError(f"{function.__name__}(): `{name}` cannot be {value!r:.60}. {wanted}.") from None
        return function(*given.args, **given.kwargs)

    return call


@_checked
def analyse(
    data: Frame | Path | str,
    output_dir: Path | str,
    config: Mapping[str, Any] | Path | str | None = None,
    *,
    learners: Learners = (),
    engine: Engine = "nutpie",
    seed: NonNegativeInt = 0,
    threads: PositiveInt | None = None,
    progress: bool = True,
) -> Analysis:
    """Do all that the level `behavior` does, and write the same folder and report. Finished work is reused.

    Parameters
    ----------
    data : DataFrame or path
        Everyone's trials, one a row. A path names a table, a folder of tables, or a BIDS dataset.
    output_dir : path
        Where the results go.
    config : dict, path or str, optional
        A study description: its sections as a dictionary, a TOML file, or the name of a shipped one.
    learners : list of Learner or path
        Your own learners, or files that define some. They are fitted beside the others.
    engine : "nutpie" or "stan"
        The sampler. Stan needs CmdStan.
    seed : int
        For sampling and simulation.
    threads : int, optional
        By default, all that the process may use.
    progress : bool
        Whether to show progress bars.

    Returns
    -------
    Analysis
        As `load` gives it.
    """
    study = study_from(config, "config") if isinstance(config, Mapping) else load_study(config)
    frame, folder = data if isinstance(data, pd.DataFrame) else None, Path(output_dir).expanduser().absolute()
    job = Job(
        source=Path(data).expanduser() if frame is None else Path("data"),
        output=Output(folder, "bids_prl.analyse"),
        study=study,
        engine=engine,
        own_learners=tuple(_own(learners)),
        workers=Workers(threads or available_cpus()),
        seed=seed,
        frame=frame,
    )
    try:
        with quietly(not progress):
            task = run_level("behavior", job)
    except OSError as error:
        raise CannotCreateError(f"{error.filename or folder}: {error.strerror}. Check space and permissions.") from None
    return load(folder, task, learners=job.own_learners)


@_checked
def load(output_dir: Path | str, task: str | None = None, *, learners: Learners = ()) -> Analysis:
    """Read an output folder, of this release or an earlier one. Nothing in it is changed.

    Parameters
    ----------
    output_dir : path
        What `analyse` or the command wrote.
    task : str, optional
        Needed where the folder has several.
    learners : list of Learner or path
        Your own learners among the fits. They are needed only to simulate, or for the values of a model that lost.

    Returns
    -------
    Analysis
        Its tables, trials and fits.
    """
    folder = Path(output_dir).expanduser()
    tasks = [parse_entities(path.name)["task"] for path in sorted(folder.glob(names.cohort_record("*", "fit")))]
    if len(tasks) > 1 and task is None:
        raise UsageError(f"{folder} has several tasks: {listed(tasks)}. Choose one as `task`.")
    task = task.removeprefix("task-") if task else next(iter(tasks), "")
    if task not in tasks or (fit := published_fit(folder, task)) is None:
        cure = (
            suggestion(task, tasks) if tasks and task not in tasks else "Give the output folder of `behavior`, whole."
        )
        raise MissingInputError(f"{folder} has no fit{f' of task {task}' if task else ''}. {cure}")
    return Analysis.of(folder, fit, _own(learners))


@_checked
def fit(
    data: Frame,
    model: str | InstanceOf[Learner] = "dualStim",
    *,
    between: str | Sequence[str] | None = None,
    within: str | Sequence[str] = (),
    covariates: str | Sequence[str] = (),
    events: Mapping[str, Any] | None = None,
    engine: Engine = "nutpie",
    seed: NonNegativeInt = 0,
    threads: PositiveInt | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Fit one learner, in memory.

    Parameters
    ----------
    data : DataFrame
        One row a trial, in order of time within each person. It needs `participant_id` (or `subjID`), `choice` and
        `outcome`, and may have `session`, `run` (or `block`), `context`, `side` and `response_time`.
    model : str or Learner
        A model's name, which may be a key of `define`, or your own learner.
    between : str or list of str, optional
        Columns that form groups. By default `group`, where there is one.
    within : str or list of str
        Columns that form conditions. They need `session`.
    covariates : str or list of str
        Columns to adjust for.
    events : dict, optional
        The keys of a study description's [events], such as {"choice": "response"}.
    engine : "nutpie" or "stan"
        The sampler. Stan needs CmdStan.
    seed : int
        For sampling.
    threads : int, optional
        By default, all that the process may use.
    progress : bool
        Whether to show progress bars.
    **options
        The keys of a study description's [fit], such as pooling="none" or `priors`.

    Returns
    -------
    Result
        The estimates, the posterior and the trial-wise values. If the fit did not converge, there is also a warning.
    """
    if options.keys() & {"models", "regressors"}:
        raise UsageError("fit() takes one model. Call it once for each, and pass the results to compare().")
    name = model if isinstance(model, str) else model.name
    if name in MODEL_SETS:
        raise UsageError(f"fit() takes one model, and {name} stands for several. Use analyse().")
    cohort_options = {"between": between, "within": within, "covariates": covariates}
    study = validate_study(
        {"events": events or {}, "cohort": cohort_options, "fit": options | {"models": name}}, "fit()"
    )
    trials, cohort = read_frame(data, study)
    problem = FitProblem(trials, cohort, replace(settings_of(study.fit, engine, seed), progress=progress))
    (learner,) = choose_learners(study.fit, problem.choices, [] if isinstance(model, str) else _own([model]))
    problem.check(learner, not isinstance(model, str))
    with single_threaded_blas():
        fitted = problem.fit(learner, over_threads(threads or available_cpus()))
    announce(fitted.exclusions)
    if not fitted.usable:
        warnings.warn(f"{name} {fitted.describe()}. Do not use these results; try a larger max_draws.", stacklevel=3)
    regressors = fitted.regressors

    def with_values() -> pd.DataFrame:
        table = trials.reset_index(drop=True).join(regressors.table()).set_axis(trials.index)
        return table.sort_values("row").drop(columns="row")

    return Result(
        name=name,
        learner=learner,
        converged=fitted.usable,
        tables=fitted.tables(),
        _description=fitted.describe(),
        _score=fitted.score,
        _options=study.fit,
        _choices=trials,
        _trials=with_values,
        _posterior=posterior_tree(fitted.posterior).copy if isinstance(fitted, HierarchicalFit) else None,
    )


@_checked
def compare(results: Sequence[InstanceOf[Result]]) -> pd.DataFrame:
    """Rank fits of the same trials.

    Parameters
    ----------
    results : list of Result
        From `fit`, or from the `fits` of an analysis. They need the same pooling and objective.

    Returns
    -------
    DataFrame
        One row a model, best first: by evidence or, without pooling, by BIC.
    """

    def basis(result: Result) -> tuple[Any, ...]:
        choices = result._choices[["participant_id", "choice", "outcome"]].reset_index(drop=True).to_json()
        return choices, result._options.pooling, result._options.objective

    if len(set(map(basis, results))) != 1:
        raise UsageError("compare() needs fits of the same trials, with the same pooling and objective.")
    models = [result.name for result in results]
    labels = [f"{name} ({i})" if models.count(name) > 1 else name for i, name in enumerate(models, 1)]
    scores = [{**result._score, "model": label} for result, label in zip(results, labels, strict=True)]
    ranking = rank_models(scores, settings_of(results[0]._options, "nutpie", 0))
    for caveat in ranking.caveats:
        warnings.warn(caveat, stacklevel=3)
    return ranking.table


@_checked
def simulate(
    model: str | InstanceOf[Learner] | InstanceOf[Result] | Mapping[str, Any],
    parameters: Frame | Mapping[str, Any] | None = None,
    *,
    schedule: str | InstanceOf[Schedule] | Frame = "zuhlsdorff2023",
    reset: Reset | None = None,
    seed: NonNegativeInt = 0,
) -> pd.DataFrame:
    """Let a learner play a task.

    Parameters
    ----------
    model : str, Learner, Result or dict
        Who plays. A `Result` brings everyone's estimates, and the `reset` that it was fitted with. A dictionary has
        the keys of a section of [fit.define].
    parameters : DataFrame or dict, optional
        One row a player and one column a parameter. Its other columns are copied to the trials.
    schedule : str, Schedule or DataFrame
        The task: "zuhlsdorff2023", "lesage2017", your own reversal task, or any task as a table of one session's
        trials. That has a column for each option: `win_A`, `win_B`, ... with the chance of a win, or `reward_A`,
        `reward_B`, ... with the amount, and n/a where the option is not offered. It may have `run`, `context`, `forced`
        (the option that must be taken), `feedback` and `shows_forgone` (true or false), and further columns.
    reset : "run" or "session", optional
        When learned values start afresh. By default with each run.
    seed : int
        For the task and the choices.

    Returns
    -------
    DataFrame
        Trials that `fit` and `analyse` accept, with the learner's true trial-wise values. Amounts are scaled by the
        percentiles of the schedule's own. To fit on that scale, read `scaled_reward` with reward_range = [0, 1].
    """
    if isinstance(model, Result):
        if model._options.objective == "lesage":
            raise UsageError(
                'Lesage\'s objective is no likelihood, so its estimates cannot be simulated from. Use "map".'
            )
        if model.learner is None:
            raise UsageError(f"Simulating {model.name} needs its equations. Give them to load() as `learners`.")
        if parameters is None:
            keys = list(model.parameters.filter(["participant_id", "session"]))
            parameters = model.parameters.pivot(index=keys, columns="parameter", values="mean").reset_index()
        reset = reset or model._options.reset
        model = model.learner
    if isinstance(model, str) and not learner_named(model):
        raise UsageError(f"There is no model named {model}. {suggestion(model, LEARNERS)}")
    given = named_schedule(schedule) if isinstance(schedule, str) else schedule
    task = given if isinstance(given, Schedule) else Script(given)
    if isinstance(model, Mapping):
        definition = validate_study({"fit": {"define": {"defined": model}}}, "simulate()").fit.define["defined"]
        columns = task.columns if isinstance(task, Script) else pd.DataFrame()
        model = defined_learner("defined", definition, LEARNERS, functools.partial(levels_among, columns))
    learner = learner_named(model) if isinstance(model, str) else checked_learner(model)
    assert learner
    players, rng = _players(learner, {} if parameters is None else parameters), np.random.default_rng(seed)
    trials = play(learner, players[learner.parameter_names].to_numpy(float), task, rng, reset or "run")
    labels = players.drop(columns=learner.parameter_names).iloc[trials.pop("player")].reset_index(drop=True)
    if len(clash := labels.columns.intersection(trials.columns)):
        raise UsageError(f"`parameters` has a column {clash[0]}, which the simulated trials have too. Rename it.")
    return labels.rename_axis(columns=None).join(trials)


def _own(learners: Learners) -> list[Learner]:
    """Those that are not shipped."""
    found = (each for item in learners for each in (load_learners(item) if isinstance(item, Path) else [item]))
    return [checked_learner(learner) for learner in found if learner not in LEARNERS.values()]


def _players(learner: Learner, parameters: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    one_player = isinstance(parameters, Mapping) and all(map(np.isscalar, parameters.values()))
    try:
        players = pd.DataFrame([parameters] if one_player else parameters).reset_index(drop=True)
    except (TypeError, ValueError):
        raise UsageError("`parameters` needs, for each name, one number or a list with one for each player.") from None
    if players.empty or players.columns.has_duplicates or not set(learner.parameter_names) <= set(players):
        raise UsageError(
            f"{learner.name} needs `parameters` with one column each of {listed(learner.parameter_names)}."
        )
    for parameter in learner.parameters:
        (low, high), values = parameter.bounds, pd.to_numeric(players[parameter.name], errors="coerce")
        if not (values.between(low, high) & np.isfinite(values)).all():
            raise DataError(f"Every {parameter.name} must be a number from {low:g} to {high:g}.")
    if "participant_id" not in players:
        players.insert(0, "participant_id", [f"sub-{i + 1:03}" for i in players.index])
    return players
