import re

import numpy as np
import pandas as pd
import pytest

from bids_prl.behavior.choices import encode_choices
from bids_prl.behavior.measures import measure
from bids_prl.behavior.task import TaskFacts
from bids_prl.config.events import Events
from bids_prl.config.study_file import load_study, shipped_descriptions
from bids_prl.dataset.layout import BidsFile
from bids_prl.dataset.plausibility import check_learning
from bids_prl.dataset.runs import find_runs, in_order_of_acquisition, read_trials
from bids_prl.errors import DataError, UsageError
from bids_prl.fitting.trialwise import trialwise_values
from bids_prl.learners import LEARNERS

DESCRIBED = [name for name in shipped_descriptions() if name.startswith("ds") and name not in ("ds003745", "ds004315")]
CLEAN = "onset\tduration\tchoice\toutcome\n1\t2\tA\t1\n5\t2\tn/a\tn/a\n9\t2\tB\t0\n13\t2\tB\t1\n"


@pytest.fixture
def read(tmp_path):
    def call(content, **options):
        path = tmp_path / "sub-1_task-t_events.tsv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trials([BidsFile(tmp_path, path)], Events(**options))[0]

    return call


def outcomes(win, loss):
    return re.sub("\t0\n", f"\t{loss}\r", re.sub("\t1\n", f"\t{win}\r", CLEAN)).replace("\r", "\n")


def test_a_clean_file(read):
    trials = read(CLEAN)
    assert list(trials["onset"]) == [1, 5, 9, 13]
    assert list(trials["trial_type"]) == ["win", "missed", "loss", "win"]
    np.testing.assert_array_equal(trials["outcome"], [1, np.nan, 0, 1])


VARIANTS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace("\t", " \t  "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\t\t\t\n\n"),
    "trailing tabs": CLEAN.replace("\n", "\t\t\n"),
    "header case": CLEAN.replace("choice", "Choice").replace("onset", "ONSET"),
    "quoted": CLEAN.replace("B", '"B"'),
    "empty cells": CLEAN.replace("n/a", ""),
    "NaN": CLEAN.replace("n/a", "NaN"),
    "sorted by choice": "".join(CLEAN.splitlines(keepends=True)[i] for i in (0, 1, 4, 3, 2)),
    "1.0": outcomes("1.0", "0.0"),
    "±1": outcomes("+1", "-1"),
    "±25": outcomes("25", "−25"),
    "words": outcomes("Win", "LOSS"),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_files_as_people_save_them(read, content):
    pd.testing.assert_frame_equal(read(content), read(CLEAN))


def test_headers_written_as_words(read):
    assert list(read(with_column("Response Time", 0.5, "n/a", 0.6, 0.7))["response_time"].dropna()) == [0.5, 0.6, 0.7]


def test_labels_that_differ_in_case_are_one_option(read):
    assert set(read(CLEAN + "17\t2\tb\t1\n")["choice"].dropna()) == {"A", "B"}


def with_column(name, *values):
    return "".join(f"{line}\t{value}\n" for line, value in zip(CLEAN.splitlines(), [name, *values], strict=True))


FAULTS = {
    "commas": (CLEAN.replace("\t", ","), "tab-separated"),
    "semicolons": (CLEAN.replace("\t", ";"), "tab-separated"),
    "UTF-16": (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    "empty": ("", "empty"),
    "header only": (CLEAN.splitlines()[0], "no rows"),
    "cut short": (CLEAN[:-4], "line 5: there are 3 cells"),
    "decimal comma": (CLEAN.replace("13", "13,5"), "line 5, column onset: '13,5' is not a number. Write decimals"),
    "no onset": (CLEAN.replace("13", "n/a"), "line 5: the trial has no onset"),
    "open quote": (CLEAN.replace("A", '"A'), "quotation mark"),
    "two choices": (with_column("choice", *"AABB"), "2 columns are named choice"),
    "1 and 2": (outcomes(1, 2), "not known which are wins"),
    "three outcomes": (CLEAN + "17\t2\tA\t-1\n18\t2\tA\t0\n", "line 6 has -1"),
    "other words": (outcomes("correct", "incorrect"), "not known which are wins"),
    "sentinel": (CLEAN + "17\t2\t-99\t0\n", "line 6 has -99: this choice is rarely made or never rewarded"),
    "milliseconds": (with_column("response_time", 512, "n/a", 633, 840), 'unit = "ms"'),
    "negative time": (with_column("response_time", 0.5, "n/a", -99, 0.8), "line 4 has -99"),
    "relative feedback": (with_column("feedback_onset", 1.5, "n/a", 1.2, 1.4), "after_onset = true"),
    "onsets in milliseconds": (re.sub(r"\n(\d+)", r"\n\g<1>000", CLEAN), 'onset = { column = "onset", unit = "ms" }'),
    "a pair in both orders": (with_column("context", "AB", "AB", "BA", "AB"), "unordered = true"),
    "many options": (CLEAN + "".join(f"{20 + i}\t2\t{i}\t1\n" for i in range(15)), "limit for options"),
    "many rows": (CLEAN + "1\t2\tA\t1\n" * 200_000, "over 200,000 rows"),
    "best otherwise coded": (with_column("best", 1, 1, 2, 2), "not coded as choice is"),
}


@pytest.mark.parametrize(("content", "message"), FAULTS.values(), ids=FAULTS)
def test_faults_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(DataError, match=r"sub-1_task-t_events\.tsv") as error:
        read(content)
    assert message in str(error.value)


def test_rows_are_joined_by_trial_number_not_by_order(read):
    rows = ["onset type n choice outcome", "1 cue 1 A 1", "4 cue 2 B 0", "6 fb 2 B 0", "8 cue 3 B 1", "9 FB 3.0 B 1"]
    content = "\n".join(rows).replace(" ", "\t")
    feedback = {"column": "onset", "rows": {"type": "fb"}}
    trials = read(content, rows={"type": "cue"}, trial="n", feedback_onset=feedback)
    np.testing.assert_array_equal(trials["feedback_onset"], [np.nan, 6, 9])
    with pytest.raises(DataError, match="line 4: this n was used before"):
        read(content, trial="n")


def test_units_maps_and_declared_misses(read):
    trials = read(
        with_column("rt", 500, 0, -99, 250),
        choice={"column": "choice", "map": {"A": "B", "B": "A"}},
        response_time={"column": "rt", "unit": "ms"},
        feedback_onset={"column": "rt", "unit": "ms", "after_onset": True},
        missed={"rt": [-99]},
        win=1,
        loss=0,
    )
    assert list(trials["choice"].fillna("-")) == ["B", "-", "-", "A"]
    np.testing.assert_array_equal(trials["feedback_onset"], [1.5, np.nan, np.nan, 13.25])


def test_runs_are_ordered_by_acquisition_and_else_by_number(tmp_path):
    (tmp_path / "sub-1/func").mkdir(parents=True)
    (tmp_path / "dataset_description.json").write_text("{}")
    for run in (1, 2, 10):
        (tmp_path / f"sub-1/func/sub-1_task-t_run-{run}_events.tsv").write_text(CLEAN)
    runs, _ = find_runs(tmp_path, None, Events())
    assert [run.entities["run"] for run in in_order_of_acquisition(runs)] == ["1", "2", "10"]
    rows = [
        f"func/sub-1_task-t_run-{run}_bold.nii.gz\t2020-01-01T{hour}:00:00\n"
        for run, hour in ((1, 12), (2, 10), (10, 11))
    ]
    (tmp_path / "sub-1/sub-1_scans.tsv").write_text("filename\tacq_time\n" + "".join(rows))
    assert [run.entities["run"] for run in in_order_of_acquisition(runs)] == ["2", "10", "1"]


@pytest.mark.parametrize("name", DESCRIBED)
def test_real_datasets_reproduce_their_facts(reference, name):
    study = load_study(name)
    trials, _ = read_trials(find_runs(reference / "behaviour" / name, study.task, study.events)[0], study.events)
    facts = pd.read_table(reference / "behaviour/facts.tsv").query("dataset == @name").set_index("file")
    ours = measure(trials.assign(participant_id=trials["run"])).set_index("participant_id")
    ours = ours.assign(
        win_stay=ours["win_stay"] * ours["after_win"], lose_shift=ours["lose_shift"] * ours["after_loss"]
    )
    counts = ["trials", "missed", "wins", "win_stay", "after_win", "lose_shift", "after_loss"]
    facts = facts.set_axis(facts.index.str.rpartition("_").get_level_values(0))
    assert sorted(ours.index) == sorted(facts.index)
    np.testing.assert_allclose(ours[counts].astype(float), facts.loc[ours.index, counts])


def test_the_undocumented_code_of_ds005364_is_caught(reference):
    events = load_study("ds005364").events.model_copy(update={"missed": {}})
    with pytest.raises(DataError, match="has 3: this choice is rarely made"):
        read_trials(find_runs(reference / "behaviour/ds005364", None, events)[0], events)


def test_graded_outcomes_and_withheld_responses(read):
    content = outcomes(62.5, 50).replace("n/a\tn/a", "n/a\t12")
    trials = read(content, win={"above": 50}, choice={"column": "choice", "map": {"n/a": "nogo", "A": "go", "B": "go"}})
    assert (list(trials["choice"]), list(trials["outcome"])) == (["go", "nogo", "go", "go"], [1, 0, 0, 1])
    with pytest.raises(DataError, match="line 3 has late"):
        read(content.replace("n/a\t12", "A\tlate"), win={"above": 50})


def test_what_a_pattern_or_a_position_does_not_fit_is_never_a_silent_miss(read):
    with pytest.raises(DataError, match="line 4 has B: it does not fit the pattern"):
        read(CLEAN, choice={"column": "choice", "pattern": "(A)"})
    with pytest.raises(DataError, match="line 4 has B: this is no position"):
        read(CLEAN, choice={"column": "choice", "map": {"A": 1}, "among": ["onset", "duration"]})


def test_a_run_without_feedback_is_left_out_by_name(tmp_path):
    paths = [tmp_path / f"sub-1_task-t_run-{run}_events.tsv" for run in (1, 2)]
    for path, content in zip(paths, (CLEAN, outcomes("n/a", "n/a")), strict=True):
        path.write_text(content)
    trials, (exclusion,) = read_trials([BidsFile(tmp_path, path) for path in paths], Events())
    assert (len(trials), exclusion.item, exclusion.reason) == (
        4,
        "3 trials of sub-1_task-t_run-2",
        "the run gives no feedback",
    )


@pytest.mark.parametrize(
    ("name", "choices"),
    [("ds003458", "ZYZYYXXY"), ("ds003474", "DFAFACAC"), ("ds002543", "EFFCDEBD"), ("ds004647", "10100101")],
)
def test_the_stimulus_itself_is_read_and_not_just_its_repeats(reference, name, choices):
    study = load_study(name)
    trials, _ = read_trials(find_runs(reference / "behaviour" / name, study.task, study.events)[0][:1], study.events)
    assert "".join(trials["choice"][:8]) == choices


def test_the_published_values_of_ds002543(reference):
    study = load_study("ds002543")
    events = study.events.model_copy(update={"keep": ("Q_chosen", "alpha_gain", "alpha_loss", "Beta_Q")})
    trials, _ = read_trials(find_runs(reference / "behaviour/ds002543", study.task, events)[0], events)
    theirs = trials.dropna(subset="choice").groupby("participant_id")[["alpha_gain", "alpha_loss", "Beta_Q"]].first()
    values = trialwise_values(LEARNERS["dual"], encode_choices(trials, study.fit.reset), theirs.to_numpy()[None])
    assert len(theirs) == 45
    np.testing.assert_allclose(values["chosen_value"], trials["Q_chosen"][values.index], atol=0.002, rtol=0)


def session(count=60, seed=0, **columns):
    rng = np.random.default_rng(seed)
    onset = (5 + np.cumsum(rng.uniform(3, 8, count))).round(3)
    table = {"onset": onset, "choice": rng.choice(["A", "B"], count), "outcome": rng.integers(2, size=count)}
    return pd.DataFrame(table | columns)


def saved(table):
    return table.to_csv(sep="\t", index=False, na_rep="n/a")


@pytest.mark.parametrize("by", [["choice"], ["outcome", "choice"], ["cue"], ["noise"], ["half"]])
def test_a_file_that_is_sorted_by_another_column_reads_in_order_of_time(read, by):
    rng = np.random.default_rng(1)
    table = session(cue=np.resize(list("wxyz"), 60), noise=rng.random(60), half=np.repeat([2, 1], 30))
    pd.testing.assert_frame_equal(read(saved(table.sort_values(by, kind="stable"))), read(saved(table)))


@pytest.mark.parametrize("block", ["block", "pair", None])
@pytest.mark.parametrize("at", [[30], [20, 40], [57]])
def test_choices_keep_their_order_where_the_clock_starts_again(read, at, block):
    table, part = session(), np.searchsorted(at, np.arange(60), side="right")
    restarted = table.assign(onset=table["onset"] - table["onset"].groupby(part).transform("min") + 5)
    trials = read(saved(restarted.assign(**{block: part} if block else {})))
    assert trials[["choice", "outcome"]].to_numpy().tolist() == table[["choice", "outcome"]].to_numpy().tolist()


def test_trials_that_stand_twice_are_refused(read, tmp_path):
    table = session()
    with pytest.raises(DataError, match="line 62: this trial stands twice"):
        read(saved(pd.concat([table, table[7:8]])))
    with pytest.raises(DataError, match="second half of the file repeats"):
        read(saved(pd.concat([table, table]).drop(columns="onset").assign(cue=np.resize(list("wxyz"), 120))))
    paths = [tmp_path / f"sub-1_task-t_run-{run}_events.tsv" for run in (1, 2)]
    for path in paths:
        path.write_text(saved(table))
    with pytest.raises(DataError, match=r"run-1.*run-2.* hold the same trials"):
        read_trials([BidsFile(tmp_path, path) for path in paths], Events())


@pytest.mark.parametrize(
    "stray",
    [
        "sub-1/func/sub-1_task-t_run-1 (copy)_events.tsv",
        "sub-1/func/sub-1_task-t_run-1_old_events.tsv",
        "sub-1/func/old/sub-1_task-t_run-1_events.tsv",
        "sub-1 backup/func/sub-1_task-t_run-1_events.tsv",
    ],
)
def test_copies_that_are_no_bids_files_are_passed_over_by_name(tmp_path, stray):
    (tmp_path / "dataset_description.json").write_text("{}")
    for name in ("sub-1/func/sub-1_task-t_run-1_events.tsv", stray):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(CLEAN)
    runs, strays = find_runs(tmp_path, None, Events())
    assert ([run.key for run in runs], [each.item for each in strays]) == (["sub-1/func/sub-1_task-t_run-1"], [stray])


def test_stakes_that_differ_by_context(read):
    table = session(context=np.resize(["gain", "avoid"], 60))
    shifted = saved(table.assign(outcome=table["outcome"] - (table["context"] == "avoid")))
    for options in ({}, {"win": {"above": 0}}):
        with pytest.raises(DataError, match="higher_wins = true"):
            read(shifted, **options)
    assert list(read(shifted, higher_wins=True)["outcome"]) == list(table["outcome"])


def test_a_press_just_before_the_onset_is_read_and_a_code_is_not(read):
    assert read(with_column("response_time", 0.5, "n/a", -0.04, 0.8))["response_time"][2] == -0.04
    with pytest.raises(DataError, match=r"line 4 .* precedes the onset"):
        read(with_column("rt", 500, "n/a", -99, 800), response_time={"column": "rt", "unit": "ms"})


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ({"column": "pair", "unordered": True, "map": {"BA": "one", "C-D": "two"}}, ["one", "one", "two", "two"]),
        ({"column": ["pair", "duration"], "map": {"ab 2.0": "one"}}, ["one", "BA 2", "CD 2", "DC 2"]),
        ({"column": ["pair", "duration"], "map": {"2": "s"}}, ["AB s", "BA s", "CD s", "DC s"]),
        ({"column": "pair", "pattern": "(.)(.)", "unordered": True, "map": {"A": "Z"}}, ["B Z", "B Z", "C D", "C D"]),
    ],
)
def test_a_map_works_on_values_with_parts(read, field, expected):
    assert list(read(with_column("pair", "AB", "BA", "CD", "DC"), context=field)["context"]) == expected


def test_a_key_that_matches_nothing_is_an_error(read):
    with pytest.raises(UsageError, match="key 'C', which matches none of A, B, n/a"):
        read(CLEAN, choice={"column": "choice", "map": {"A": "x", "C": "y"}})


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)+$", r"^((a|aa)+)+$", r"^(a|a)*$"])
def test_a_pattern_cannot_hang_the_run(read, pattern):
    with pytest.raises((UsageError, DataError), match=r"takes too long|does not fit"):
        read(CLEAN.replace("A", "a" * 60 + "!"), choice={"column": "choice", "pattern": pattern})


def test_people_at_ceiling_pass_the_learning_check():
    def cohort(after_win, after_loss):
        rng, rows = np.random.default_rng(0), []
        for person, cue in np.ndindex(40, 16):
            choice = 0
            for won in rng.random(20) < 0.7:
                rows.append((person, cue, choice, int(won)))
                choice ^= int(rng.random() > (after_win if won else after_loss))
        return pd.DataFrame(rows, columns=["participant_id", "context", "choice", "outcome"])

    check_learning(trials := cohort(0.97, 0.93), "data")
    assert TaskFacts.of(trials).forced_contexts == ()
    with pytest.raises(DataError, match="unrelated to outcomes"):
        check_learning(cohort(0.93, 0.97), "data")
