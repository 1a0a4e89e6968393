"""Learners playing a task."""

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import Reset
from bids_prl.behavior.history import NONE, history_inputs, response_inputs
from bids_prl.behavior.schedule import Run, Schedule
from bids_prl.codegen.stepper import stepper
from bids_prl.errors import UsageError
from bids_prl.learners import Learner, write_out


def play(
    learner: Learner,
    parameters: np.ndarray,
    schedule: Schedule,
    rng: np.random.Generator,
    reset: Reset = "run",
    miss_rate: float = 0.0,
) -> pd.DataFrame:
    """One session for each row of natural-scale `parameters`, as a trial table in which `player` is that row.

    Options and runs are numbered from 1. The table also holds the learner's true trial-wise values.
    """
    if learner.options not in (None, schedule.options):
        raise UsageError(f"{learner.name} is for {learner.options} options, and the schedule has {schedule.options}.")
    options, players = schedule.options, len(parameters)
    agent, columns = stepper(write_out(learner, options)), list(parameters.T)
    steps = []
    for run_number in range(1, schedule.runs + 1):
        if run_number == 1 or reset == "run":
            state, last_option, last_side = agent.initial(columns), *np.full((2, players), NONE)
        run = Run(schedule, players, rng)
        for _ in range(schedule.trials):
            side_of_first = rng.integers(2, size=players)
            inputs = history_inputs(last_option, last_side, side_of_first, options)
            cumulative = agent.probabilities(columns, state, inputs).cumsum(axis=0)
            option = (rng.random(players) > cumulative[:-1]).sum(axis=0)
            step = {
                "player": np.arange(players),
                "run": np.full(players, run_number),
                "best": run.best + 1,
                "played": run.ongoing,
            }
            answered = step["played"] & (rng.random(players) >= miss_rate)
            outcome, side = run.respond(option, answered), side_of_first ^ option
            inputs |= response_inputs(option, outcome, options)
            observed = {"choice": option + 1, "outcome": outcome, "side": side} | agent.values(columns, state, inputs)
            steps.append(step | {name: np.where(answered, values, np.nan) for name, values in observed.items()})
            updates = zip(agent.update(columns, state, inputs), state, strict=True)
            state = [np.where(answered, new, old) for new, old in updates]
            last_option, last_side = np.where(answered, option, last_option), np.where(answered, side, last_side)
    table = pd.DataFrame({name: np.column_stack([step[name] for step in steps]).ravel() for name in steps[0]})
    table = table[table.pop("played")].reset_index(drop=True)
    table.insert(4, "best", table.pop("best"))
    if options > 2:
        return table.drop(columns="side")
    return table.assign(side=table["side"].map({0: "left", 1: "right"}))
