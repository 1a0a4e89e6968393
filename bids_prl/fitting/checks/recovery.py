"""Whether a study's own design can recover parameters, and tell models apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from bids_prl.behavior.cohort import Cohort
from bids_prl.behavior.schedule import Schedule
from bids_prl.fitting.evidence.comparison import rank_models
from bids_prl.fitting.problem import FitProblem
from bids_prl.fitting.settings import FitSettings
from bids_prl.fitting.simulation import borrow_columns, play
from bids_prl.learners import Learner
from bids_prl.runtime.threads import over_threads
from bids_prl.runtime.workers import Workers


@dataclass(frozen=True)
class SimulatedCohorts:
    """Simulated cohorts with a study's people, sessions, task and method."""

    cohort: Cohort
    units: pd.DataFrame  # the rows of a parameter draw
    sessions: pd.DataFrame  # participant_id and, where there are any, session
    schedule: Schedule
    trials: pd.DataFrame  # the real ones, for any further columns
    settings: FitSettings
    miss_rate: float = 0.0
    workers: Workers = field(default_factory=Workers)

    def problem(
        self, learner: Learner, parameters: np.ndarray, rng: np.random.Generator, rivals: Sequence[Learner] = ()
    ) -> FitProblem:
        """For one simulated cohort, whose units come in the order of `units`."""
        played = self.units.reset_index(names="unit").merge(self.sessions)
        borrowed = {
            name: values
            for each in (learner, *rivals)
            for name, values in borrow_columns(each, self.trials, played, self.schedule).items()
        }
        truth = parameters[played.pop("unit")]
        trials = play(learner, truth, self.schedule, rng, self.settings.reset, self.miss_rate, borrowed)
        trials = trials.assign(**{name: played[name].to_numpy()[trials["player"]] for name in played})
        sampling = replace(self.settings.sampling, seed=int(rng.integers(2**31)))
        return FitProblem(trials, self.cohort, replace(self.settings, sampling=sampling, progress=False))

    def recover(self, learner: Learner, draws: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """One cohort for each draw of shape (unit, parameter), as its truth."""
        problems = [self.problem(learner, truth, rng) for truth in draws]
        label, memory = self.settings.label("Parameter recovery"), problems[0].memory([learner])
        estimates = self.workers.map(partial(_estimates, learner), problems, label, memory)
        rows = self.units.merge(pd.DataFrame({"parameter": learner.parameter_names}), how="cross")
        cohorts = [rows.assign(truth=truth.ravel()).merge(own) for truth, own in zip(draws, estimates, strict=True)]
        table = pd.concat(dict(enumerate(cohorts, 1)), names=["cohort"]).reset_index("cohort")
        return table.filter(
            ["cohort", *self.units, "parameter", "truth", "mean", "hdi95_low", "hdi95_high", "converged"]
        )

    def confusion(
        self, source: Learner, draws: np.ndarray, rivals: Sequence[Learner], rng: np.random.Generator
    ) -> pd.DataFrame:
        """How often each rival wins, on one cohort for each draw of the source's parameters."""
        problems = [self.problem(source, truth, rng, rivals) for truth in draws]
        label, counts = self.settings.label(f"{source.name}: confusion"), Counter({rival.name: 0 for rival in rivals})
        counts.update(self.workers.map(partial(_winner, rivals), problems, label, problems[0].memory(rivals)))
        table = pd.DataFrame({"simulated": source.name, "winner": list(counts), "cohorts": list(counts.values())})
        return table.assign(share=table["cohorts"] / len(draws))


def summarise_recovery(table: pd.DataFrame) -> pd.DataFrame:
    """By parameter, over the cohorts whose fits converged."""
    rows = []
    for name, own in table[table["converged"]].groupby("parameter", sort=False):
        error = own["mean"] - own["truth"]
        covered = own["truth"].between(own["hdi95_low"], own["hdi95_high"]).mean() if "hdi95_low" in own else np.nan
        rows.append(
            (
                name,
                own["cohort"].nunique(),
                own["mean"].corr(own["truth"]),
                error.mean(),
                np.sqrt((error**2).mean()),
                covered,
            )
        )
    return pd.DataFrame(rows, columns=["parameter", "cohorts", "correlation", "bias", "rmse", "coverage95"])


def _estimates(learner: Learner, problem: FitProblem, threads: int) -> pd.DataFrame:
    fit = problem.fit(learner, over_threads(threads))
    return fit.tables()["parameters"].assign(converged=fit.score.get("converged", True))


def _winner(rivals: Sequence[Learner], problem: FitProblem, threads: int) -> str:
    best = rank_models(
        [problem.fit(rival, over_threads(threads)).score for rival in rivals], problem.settings
    ).table.iloc[0]
    return best["model"] if best.get("converged", True) else "none converged"
