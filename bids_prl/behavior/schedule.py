"""Reversal tasks, played by many people at once. Reversals depend on performance, so a task is played, not replayed."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bids_prl.behavior.task_form import TaskForm
from bids_prl.errors import InvalidValueError, suggestion

_NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Scene:
    """One trial of a task, for all its players."""

    run: object
    played: np.ndarray  # (player,)
    offered: np.ndarray  # (option,)
    columns: dict[str, np.ndarray]  # of the trial table, that are known beforehand
    respond: Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]  # the others, from choices and who made one
    forced: int = -1  # the option that must be taken, if any


@dataclass(frozen=True)
class Schedule:
    """Ranges include both ends, and are drawn from anew after each reversal."""

    trials: int
    """Trials in a run."""
    runs: int = 1
    """Runs in a session."""
    options: int = 2
    """Stimuli on offer. Two change sides at random."""
    win_best: float = 0.8
    """The probability of a win for the best option."""
    win_other: float = 0.2
    """The probability of a win for any other."""
    after_correct: tuple[int, int] | None = None
    """Reverse after this many choices of the best option."""
    in_a_row: bool = False
    """Those choices must be consecutive."""
    after_trials: tuple[int, int] | None = None
    """Reverse after this many trials, whatever was chosen."""
    discriminations: int | None = None
    """End the run early, when this many stages are complete."""

    def __post_init__(self) -> None:
        try:
            self._check()
        except (TypeError, IndexError):
            raise InvalidValueError("counts and probabilities are numbers, and a range is [least, most]") from None

    @property
    def form(self) -> TaskForm:
        return TaskForm(self.options)

    @property
    def labels(self) -> list[float]:
        return [float(number) for number in range(1, self.options + 1)]

    def scenes(self, players: int, rng: np.random.Generator) -> Iterator[Scene]:
        for number in range(1, self.runs + 1):
            run = Run(self, players, rng)
            for _ in range(self.trials):
                yield Scene(number, run.ongoing, np.ones(self.options, bool), {"best": run.best + 1}, run.respond)

    def _check(self) -> None:
        for count in (self.trials, self.runs, self.options, self.discriminations or 1):
            operator.index(count)
        if min(self.trials, self.runs, self.options - 1, self.discriminations or 1) < 1:
            raise InvalidValueError("trials, runs and discriminations must be at least 1, and options at least 2")
        if self.trials * self.runs > 100_000:
            raise InvalidValueError("a session may have at most 100,000 trials")
        if not 0 <= self.win_other <= self.win_best <= 1:
            raise InvalidValueError("probabilities must satisfy 0 <= win_other <= win_best <= 1")
        if any(limits and not 1 <= limits[0] <= limits[1] for limits in (self.after_correct, self.after_trials)):
            raise InvalidValueError("a range is [least, most], from 1")


SCHEDULES = {
    # 330 volumes of 2 s hold 202 trials of 3.253 s.
    "zuhlsdorff2023": Schedule(202, 3, win_best=0.85, win_other=0.15, after_correct=(10, 15), discriminations=10),
    "lesage2017": Schedule(
        120, 3, win_best=0.75, win_other=0.25, after_correct=(5, 5), in_a_row=True, after_trials=(20, 20)
    ),
}


def named_schedule(name: str) -> Schedule:
    if name not in SCHEDULES:
        raise InvalidValueError(f"there is no task {name}. {suggestion(name, SCHEDULES)}")
    return SCHEDULES[name]


class Run:
    """The state of one run, for each player."""

    def __init__(self, schedule: Schedule, players: int, rng: np.random.Generator) -> None:
        self._schedule, self._rng = schedule, rng
        self.best = rng.integers(schedule.options, size=players)
        self._stages, self._correct, self._trials = np.zeros((3, players), int)
        self._correct_needed, self._trials_allowed = self._draw_limits()

    @property
    def ongoing(self) -> np.ndarray:
        return self._stages < (self._schedule.discriminations or _NEVER)

    def respond(self, option: np.ndarray, answered: np.ndarray) -> dict[str, np.ndarray]:
        """Whether each player wins. Then reverse for those whose stage is over."""
        schedule, rng = self._schedule, self._rng
        correct = answered & (option == self.best)
        wins = rng.random(len(option)) < np.where(correct, schedule.win_best, schedule.win_other)
        self._correct = (self._correct + correct) * (correct | (not schedule.in_a_row))
        self._trials += 1
        over = (self._correct >= self._correct_needed) | (self._trials >= self._trials_allowed)
        self.best = (self.best + over * rng.integers(1, schedule.options, len(option))) % schedule.options
        self._stages += over
        self._correct[over] = self._trials[over] = 0
        self._correct_needed[over], self._trials_allowed[over] = (limits[over] for limits in self._draw_limits())
        return {"outcome": wins}

    def _draw_limits(self) -> list[np.ndarray]:
        ranges = (self._schedule.after_correct, self._schedule.after_trials)
        return [self._rng.integers(*(limits or (_NEVER, _NEVER)), len(self.best), endpoint=True) for limits in ranges]
