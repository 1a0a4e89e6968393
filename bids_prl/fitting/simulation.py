"""Learners playing a task."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_prl.behavior.choices import Reset
from bids_prl.behavior.history import NONE, go_inputs, history_inputs, response_inputs
from bids_prl.behavior.schedule import Schedule
from bids_prl.behavior.script import Script
from bids_prl.behavior.sequences import SEPARATOR
from bids_prl.codegen.stepper import Arrays, stepper
from bids_prl.errors import UsageError, listed
from bids_prl.fitting.inputs import column_inputs, columns_read
from bids_prl.learners import Learner, write_out


@dataclass
class _Memory:
    """What the players hold of one context."""

    state: Arrays
    chosen_at: np.ndarray  # (player, option): the latest trial on which each was freely chosen

    def last_among(self, offered: np.ndarray) -> np.ndarray:
        when = np.where(offered, self.chosen_at, NONE)
        return np.where(when.max(axis=1) == NONE, NONE, when.argmax(axis=1))


def play(
    learner: Learner,
    parameters: np.ndarray,
    task: Schedule | Script,
    rng: np.random.Generator,
    reset: Reset = "run",
    miss_rate: float = 0.0,
    borrowed: Mapping[str, np.ndarray] | None = None,
) -> pd.DataFrame:
    """One session for each row of natural-scale `parameters`, as a trial table in which `player` is that row.

    The table also holds the learner's true trial-wise values. `borrowed` has further columns that the task lacks, each
    of shape (player, run, trial).
    """
    form, labels, players, borrowed = task.form, np.array(task.labels), len(parameters), borrowed or {}
    _require_playable(learner, task, borrowed)
    equations, everyone, values = write_out(learner, form), np.arange(players), list(parameters.T)
    agent, go = stepper(equations), go_inputs(pd.Series(labels), np.arange(form.options))
    steps, counts = [], Counter[object]()
    for t, scene in enumerate(task.scenes(players, rng)):
        if t == 0 or (reset == "run" and scene.run not in counts):
            memories, last_side = dict[object, _Memory](), np.full(players, NONE)
        counts[scene.run] += 1
        known = {"run": np.full(players, scene.run)} | scene.columns
        known |= {name: each[:, len(counts) - 1, counts[scene.run] - 1] for name, each in borrowed.items()}
        free, offered = scene.forced == NONE, np.tile(scene.offered, (players, 1))
        inputs = column_inputs(learner, equations.input_names, known) | {"forced": np.full(players, 1 - free)}
        inputs |= {name: marks[0] for name, marks in go.items()}
        context = known["context"][0] if "context" in scene.columns else None
        if context not in memories:
            memories[context] = _Memory(agent.initial(values, inputs), np.full(offered.shape, NONE))
        memory, first, side_of_first = memories[context], scene.offered.argmax(), rng.integers(2, size=players)
        inputs |= history_inputs(memory.last_among(scene.offered), last_side, first, side_of_first, offered)
        option, times = agent.policy(values, memory.state, inputs).choose(rng)
        option = option if free else np.full(players, scene.forced)
        answered, side = scene.played & (rng.random(players) >= miss_rate), side_of_first ^ (option != first)
        observed = scene.respond(option, answered) | ({} if times is None else {"response_time": times.round(4)})
        inputs |= response_inputs(option, form.options, observed)
        observed |= {"side": side} | agent.values(values, memory.state, inputs)
        observed = {name: np.where(answered, each, np.nan) for name, each in ({"choice": option} | observed).items()}
        offer = np.full(players, SEPARATOR.join(map(str, labels[scene.offered])), object)
        steps.append(
            {"player": everyone, "played": scene.played, "forced": inputs["forced"], "offered": offer}
            | known
            | observed
        )
        updates = zip(agent.update(values, memory.state, inputs), memory.state, strict=True)
        memory.state = [np.where(answered, new, old) for new, old in updates]
        memory.chosen_at[answered & free, option[answered & free]] = t
        last_side = np.where(answered & free, side, last_side)
    table = pd.DataFrame({name: np.column_stack([step[name] for step in steps]).ravel() for name in steps[0]})
    table = table[table.pop("played")].reset_index(drop=True)
    table = table.assign(
        choice=table["choice"].map(dict(enumerate(task.labels))), side=table["side"].map({0: "left", 1: "right"})
    )
    unused = {
        "side": not form.binary,
        "forced": not form.forced,
        "offered": form.offered == "all",
    }
    leading = [name for name in ("player", "run", "choice", "outcome", "best") if name in table]
    return table[[*leading, *(name for name in table if name not in leading and not unused.get(name))]]


def borrow_columns(
    learner: Learner, trials: pd.DataFrame, sessions: pd.DataFrame, schedule: Schedule
) -> dict[str, np.ndarray]:
    """For `play`: the further columns that a learner reads, as each of these real sessions had them."""
    names = [name for name in columns_read(learner, write_out(learner, schedule.form).input_names) if name != "run"]
    if not names:
        return {}
    answered, keys = (
        trials.dropna(subset="choice").reset_index(drop=True),
        list(sessions.filter(["participant_id", "session"])),
    )
    rows = {}
    for key, own in answered.groupby(keys, sort=False):
        runs = [np.resize(run.index, schedule.trials) for _, run in own.groupby("run", sort=False)]
        rows[key] = np.resize(runs, (schedule.runs, schedule.trials))
    positions = np.array([rows[key] for key in sessions[keys].itertuples(index=False, name=None)])
    return {name: answered[name].to_numpy()[positions] for name in names}


def _require_playable(learner: Learner, task: Schedule | Script, borrowed: Mapping[str, np.ndarray]) -> None:
    form, as_table = task.form, "Give the schedule as a table"
    if learner.options not in (None, form.options) or (learner.observation.timed and not form.binary):
        raise UsageError(f"{learner.name} is for {learner.options or 2} options, and the schedule has {form.options}.")
    names = write_out(learner, form).input_names
    given = {"run", *borrowed, *(task.columns if isinstance(task, Script) else ())}
    if lacking := [name for name in columns_read(learner, names) if name not in given]:
        raise UsageError(f"{learner.name} reads {listed(lacking)}. {as_table} that has such a column.")
    if learner.graded and not form.graded:
        raise UsageError(f"{learner.name} needs graded rewards. {as_table}, with reward_go and reward_nogo.")
    if {"go_0", "go_1"}.intersection(names) and not go_inputs(pd.Series(task.labels), np.arange(form.options)):
        raise UsageError(f"{learner.name} needs an option called go. {as_table}, with win_go and win_nogo.")
