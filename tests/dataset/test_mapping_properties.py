"""Random trials, written in each layout and saved carelessly, always read back as themselves."""

import numpy as np
import pandas as pd
import pytest

from bids_prl.config.events import Events
from bids_prl.dataset.layout import BidsFile
from bids_prl.dataset.runs import read_trials

CODINGS = [("1", "0"), ("1.0", "-1.0"), ("+25", "-25"), ("Win", "Loss")]


def draw_truth(rng):
    count, width = rng.integers(60, 90), rng.integers(2, 4)
    sets = [list("ABC"[:width]), list("DEF"[:width])]
    shown = [rng.permutation(sets[rng.integers(2)]) for _ in range(count)]
    position, answered = rng.integers(width, size=count), rng.random(count) > 0.1
    onset = np.cumsum(rng.integers(3000, 5000, count)) / 1000
    truth = pd.DataFrame({"onset": onset, "shown": shown, "position": position, "answered": answered})
    return truth.assign(
        context=[" ".join(sorted(offer)) for offer in shown],
        choice=pd.Series([offer[i] for offer, i in zip(shown, position, strict=True)]).where(answered),
        outcome=pd.Series(rng.integers(2, size=count), dtype=float).where(answered),
        response_time=pd.Series(rng.integers(200, 1500, count) / 1000).where(answered),
    )


def one_row(truth, coding, rng):
    rows = [
        {
            "onset": t.onset * 1000,
            "pair": "".join(t.shown),
            "picked": t.choice if t.answered else "-99",
            "points": coding[t.outcome != 1],
            "rt": t.response_time * 1000 if t.answered else 0,
        }
        for t in truth.itertuples()
    ]
    fields = {
        "onset": {"column": "onset", "unit": "ms"},
        "context": {"column": "pair", "unordered": True},
        "response_time": {"column": "rt", "unit": "ms"},
    }
    return [rows[i] for i in rng.permutation(len(rows))], fields | {
        "choice": "picked",
        "outcome": "points",
        "missed": {"picked": -99},
    }


def numbered_rows(truth, coding, rng):
    rows, places = [], [f"place{i}" for i in range(len(truth["shown"][0]))]
    for t in truth.itertuples():
        number = {"block": t.Index // 20, "n": t.Index % 20}
        rows.append({"onset": t.onset, "kind": 10, **number, **dict(zip(places, t.shown, strict=True))})
        if t.answered:
            rows.append(
                {
                    "onset": t.onset + 2,
                    "kind": 30,
                    **number,
                    "key": t.position + 1,
                    "fb": coding[t.outcome != 1],
                    "rt": t.response_time,
                }
            )
    later = {"rows": {"kind": {"at_least": 30}}}
    fields = {
        "rows": {"kind": 10},
        "trial": ["block", "n"],
        "context": {"column": places, "unordered": True},
        "choice": {"column": "key", "among": places, **later},
        "outcome": {"column": "fb", **later},
        "response_time": {"column": "rt", **later},
    }
    return [rows[i] for i in rng.permutation(len(rows))], fields


def stream(truth, coding, rng):
    keys, rows = ["left", "right", "up"], [{"onset": 0.5, "label": "press left"}]
    for t in truth.itertuples():
        rows.append({"onset": t.onset, "label": f"show: {'/'.join(t.shown)}"})
        if t.answered:
            rows.append({"onset": t.onset + t.response_time, "label": f"press  {keys[t.position]}"})
            rows.append({"onset": t.onset + 2, "label": f'got "{coding[t.outcome != 1]}"'})
        if t.answered and rng.random() < 0.3:
            rows.append({"onset": t.onset + 2.5, "label": "press up"})
    shown, press = {"column": "label", "pattern": r": (\w)/(\w)/?(\w)?"}, {"label": {"pattern": "^press"}}
    fields = {
        "rows": {"label": {"pattern": "^show"}},
        "context": shown | {"unordered": True},
        "choice": {
            "column": "label",
            "rows": press,
            "map": {
                f"press {key}": i for i, key in enumerate(keys, 1) if i - 1 in set(truth["position"][truth["answered"]])
            },
            "among": shown,
        },
        "outcome": {"column": "label", "rows": {"label": {"pattern": "^got"}}, "pattern": '"(.*)"'},
        "response_time": {"column": "onset", "rows": press},
    }
    return sorted(rows, key=lambda row: row["label"]) if rng.random() < 0.3 else rows, fields


def save_carelessly(rows, rng):
    table = pd.DataFrame(rows)
    table = table[rng.permutation(table.columns)].rename(columns=rng.choice([str.upper, str.title, str]))
    lines = table.to_csv(sep="\t", index=False, na_rep=rng.choice(["n/a", "", "NaN"]), float_format="%.4f").splitlines()
    if '"' not in "".join(lines) and rng.random() < 0.5:
        lines = [line.replace("\t", "  \t ") for line in lines]
    lines.insert(rng.integers(1, len(lines)), "")
    return (rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)).encode()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("layout", [one_row, numbered_rows, stream])
def test_trials_read_back_as_written(tmp_path, layout, seed):
    rng = np.random.default_rng(seed)
    truth = draw_truth(rng)
    rows, fields = layout(truth, CODINGS[seed % 4], rng)
    (path := tmp_path / "sub-1_task-t_events.tsv").write_bytes(save_carelessly(rows, rng))
    trials, exclusions = read_trials([BidsFile(tmp_path, path)], Events(**fields, options=list("ABCDEF")))
    columns = ["onset", "context", "choice", "outcome", "response_time"]
    pd.testing.assert_frame_equal(trials[columns], truth[columns], atol=1e-9)
    assert exclusions == []
