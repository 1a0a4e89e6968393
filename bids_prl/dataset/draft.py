"""Help with events whose columns were not understood: their values, and a study description to start from."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product

import pandas as pd

from bids_prl.config.values import canonical, is_number
from bids_prl.dataset.plausibility import shows_learning
from bids_prl.dataset.tables import Table
from bids_prl.errors import listed

_FEW = 12
_GUESSES_TRIED = 5  # for each field

# For each field: what it holds, the names that suggest it, and whether it has few values.
_FIELDS = {
    "choice": ("the stimulus chosen, not its side", "cho[is]|select|resp|stim|action|key", True),
    "outcome": ("the feedback given", "outcome|reward|feedback|^fb?$|win|points|balance", True),
    "context": ("the pair or cue, if several are interleaved", "context|pair|^cue$|^cond$", True),
    "side": ("where the chosen stimulus was", "side|position|button", True),
    "best": ("the better option", "best|better|true|correct_", True),
    "response_time": ('add unit = "ms" in a table for milliseconds', "^rt$|respon.*time|react|latency", False),
    "feedback_onset": ("when feedback appeared", "(feedback|fb|outcome).*(onset|time)", False),
}


@dataclass(frozen=True)
class _Reading:
    choice: str
    outcome: str
    context: str | None
    win: str
    loss: str


def describe_columns(tables: Sequence[Table]) -> str:
    cells = _cells(tables).fillna("n/a")
    width = max(map(len, cells))
    lines = [f"Columns, in {len(tables)} of the runs:"]
    for name, column in cells.items():
        counts = column.value_counts()
        shown = listed((f"{value} ({n})" for value, n in counts.items()), _FEW)
        lines.append(f"  {name:<{width}}  {shown if len(counts) <= _FEW else listed(column.unique(), 6)}")
    return "\n".join(lines)


def draft_description(tables: Sequence[Table], task: str | None) -> str:
    """A choice or an outcome is proposed only where people are seen to learn with it."""
    cells = _cells(tables)
    guesses = {field: _guesses(cells, field) for field in _FIELDS}
    readings = list(_readings_with_learning(cells, guesses))
    guesses |= {field: list(dict.fromkeys(getattr(r, field) for r in readings)) for field in ("choice", "outcome")}
    best = readings[0] if readings else None
    lines = ["Save this in a new file, check each guess, and give it with --config:", ""]
    lines += (
        [f"task = {_quoted(task)}", "", "[events]"]
        if task
        else ["[events]", '# participant = "NAME"  # whose trial it is']
    )
    if not best:
        lines.append("# No two columns with likely names show learning. Name the right ones.")
    for field, (meaning, _, _) in _FIELDS.items():
        chosen = getattr(best, field, None)
        first, *others = dict.fromkeys(filter(None, [chosen, *guesses[field]])) or ["NAME"]
        value = _quoted(first)
        if field == "context" and chosen and _unordered(cells[first]).nunique() < cells[first].nunique():
            value = f"{{ column = {value}, unordered = true }}"
        alternatives = f"; or {listed(map(_quoted, others))}" if others else ""
        lines.append(f"{'' if chosen else '# '}{field} = {value}  # {meaning}{alternatives}")
    if best and not _is_inferred(best, cells):
        lines += [f"win = [{_quoted(best.win)}]", f"loss = [{_quoted(best.loss)}]"]
    return "\n".join([*lines, '# rows = { trial_type = ["cue"] }  # where a trial has several rows'])


def _cells(tables: Sequence[Table]) -> pd.DataFrame:
    frames = [
        pd.DataFrame(
            {name: [canonical(row[i]) for row in table.rows] for i, name in enumerate(table.header)}, dtype="str"
        )
        for table in tables
    ]
    return pd.concat(frames, keys=range(len(frames)))


def _guesses(cells: pd.DataFrame, field: str) -> list[str]:
    _, pattern, few = _FIELDS[field]
    likely = [name for name in cells if re.search(pattern, name, re.IGNORECASE)]
    found = [name for name in likely if (1 < cells[name].nunique() <= _FEW) == few]
    return sorted(found, key=lambda name: name.casefold() != field)[:_GUESSES_TRIED]


def _readings_with_learning(cells: pd.DataFrame, guesses: dict[str, list[str]]) -> Iterator[_Reading]:
    for choice, outcome, context in product(guesses["choice"], guesses["outcome"], [*guesses["context"], None]):
        if len({choice, outcome, context}) < 3:
            continue
        trials = pd.DataFrame({"participant_id": cells.index.get_level_values(0), "choice": cells[choice]})
        if context:
            trials["context"] = _unordered(cells[context])
        for win, loss in permutations(cells[outcome][cells[choice].notna()].value_counts().index[:2], 2):
            won = cells[outcome].map({win: 1, loss: 0})
            if shows_learning(trials.assign(outcome=won).dropna(subset="outcome")):
                yield _Reading(choice, outcome, context, win, loss)


def _unordered(cells: pd.Series) -> pd.Series:
    return cells.map(lambda cell: "".join(sorted(cell)), na_action="ignore").mask(is_number(cells), cells)


def _is_inferred(reading: _Reading, cells: pd.DataFrame) -> bool:
    values = cells[reading.outcome][cells[reading.choice].notna()].dropna()
    return values.nunique() == 2 and is_number(values).all() and float(reading.win) > 0 >= float(reading.loss)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
