"""Help with events whose columns were not understood: their values, and a study description to start from."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from bids_prl.dataset.tables import Table
from bids_prl.errors import listed
from bids_prl.values import canonical

_FEW = 12

# For each field: what it holds, the names that suggest it, and whether it has few values.
_FIELDS = {
    "choice": ("the stimulus chosen, not its side", "cho[is]|select|resp|stim|action|key", True),
    "outcome": ("the feedback given", "outcome|reward|feedback|^fb?$|win|points|balance", True),
    "side": ("where the chosen stimulus was", "side|position|button", True),
    "best": ("the better option", "best|better|true|correct_", True),
    "context": ("the pair or cue, if several are interleaved", "context|pair|^cue$|^cond$", True),
    "response_time": ('add unit = "ms" in a table for milliseconds', "^rt$|respon.*time|react|latency", False),
    "feedback_onset": ("when feedback appeared", "(feedback|fb|outcome).*(onset|time)", False),
}


def draft_description(tables: Sequence[Table], task: str) -> str:
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for table in tables:
        for position, name in enumerate(table.header):
            values[name].update(canonical(row[position]) or "n/a" for row in table.rows)
    width = max(map(len, values))
    lines = [f"Columns, in {len(tables)} of the files:"]
    for name, counts in values.items():
        shown = [f"{value} ({count})" for value, count in counts.most_common()] if len(counts) <= _FEW else counts
        lines.append(f"  {name:<{width}}  {listed(shown, _FEW if len(counts) <= _FEW else 6)}")
    lines += [
        "",
        "Save this as study.toml, check each guess, and give it with --config:",
        "",
        f"task = {json.dumps(task)}",
        "",
        "[events]",
    ]
    for field, (meaning, pattern, few) in _FIELDS.items():
        guesses = [
            name
            for name, counts in values.items()
            if re.search(pattern, name, re.IGNORECASE) and (1 < len(counts) <= _FEW) == few
        ]
        guesses.sort(key=lambda name: name.casefold() != field)
        others = f"; or {listed(map(json.dumps, guesses[1:]))}" if guesses[1:] else ""
        active = guesses and field in ("choice", "outcome")
        guess = json.dumps(guesses[0] if guesses else "NAME", ensure_ascii=False)
        lines.append(f"{'' if active else '# '}{field} = {guess}  # {meaning}{others}")
    lines += ["# win = [1]", "# loss = [0]", '# rows = { trial_type = ["cue"] }  # where a trial has several rows']
    return "\n".join(lines)
