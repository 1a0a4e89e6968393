import pandas as pd
import pytest

from bids_prl.config.study import CohortOptions
from bids_prl.dataset.participants import BidsVariables
from bids_prl.dataset.variables import read_cohort
from bids_prl.errors import DataError, UsageError

PEOPLE = pd.DataFrame({"participant_id": ["sub-01", "sub-02", "sub-03"]})


@pytest.fixture
def read(tmp_path):
    def call(content, sessions=PEOPLE, **options):
        (tmp_path / "participants.tsv").write_text(content.replace("|", "\t"))
        cohort = CohortOptions(**options)
        return read_cohort(BidsVariables(tmp_path, cohort.by_session), sessions, cohort)

    return call


def test_group_is_the_default_factor_where_it_has_values(read):
    cohort = read("\ufeffParticipant_ID|Group\r\n03|b \r\nsub-01|a\r\nsub-02| b\r\nsub-04|n/a\r\n")
    assert list(cohort.table["group"]) == ["a", "b", "b"]
    assert read("participant_id|group\nsub-01|n/a\n").between == ()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("sub-01|HC|1\nsub-02|hc|2\nsub-03|GD|3", "both 'HC' and 'hc'"),
        ("sub-01|HC|1\nsub-02|n/a|2", "no group for sub-02, sub-03"),
        ("sub-01|HC|1\nsub-01|GD|1", "line 3: sub-01 is listed again"),
        ("sub-01|HC|21,5\nsub-02|HC|22,5\nsub-03|GD|3", "age of sub-01: '21,5' is not a number"),
        ("sub-01|HC|21\nsub-02|HC|89+\nsub-03|GD|3", r"age of sub-02: '89\+' is not a number"),
    ],
)
def test_faults(read, rows, message):
    with pytest.raises(DataError, match=message):
        read(f"participant_id|group|age\n{rows}\n", covariates=["age"])


def test_conditions_come_from_each_persons_sessions(read, tmp_path):
    for person, order in (("sub-01", "ab"), ("sub-02", "ba")):
        (tmp_path / person).mkdir()
        (tmp_path / person / f"{person}_sessions.tsv").write_text(
            "session_id\tdrug\nses-1\t{}\nses-2\t{}\n".format(*order)
        )
    sessions = PEOPLE[:2].merge(pd.DataFrame({"session": ["ses-1", "ses-2"]}), how="cross")
    cohort = read("participant_id|age\nsub-01|30\nsub-02|40\n", sessions, within=["drug"], covariates=["age"])
    assert cohort.table[["drug", "age"]].to_numpy().tolist() == [["a", 30], ["b", 30], ["b", 40], ["a", 40]]


@pytest.mark.parametrize(
    ("content", "by_session"),
    [
        ("participant_id|first|second\nsub-01|a|b\nsub-02|b|a\n", {"1": "first", "ses-2": "second"}),
        (
            "participant_id|order\nsub-01|ab\nsub-02|ba\n",
            {"1": {"column": "order", "pattern": "^(.)"}, "2": {"column": "order", "map": {"ab": "b", "ba": "a"}}},
        ),
        ("participant_id|session_id|drug\nsub-01|ses-1|a\nsub-01|2|b\nsub-02|1|b\nsub-02|ses-2|a\n", None),
    ],
)
def test_conditions_that_are_kept_in_participants_tsv(read, content, by_session):
    sessions = PEOPLE[:2].merge(pd.DataFrame({"session": ["ses-1", "ses-2"]}), how="cross")
    cohort = read(content, sessions, within="drug", by_session={"drug": by_session} if by_session else {})
    assert list(cohort.table["drug"]) == list("abba")


def test_a_measurement_is_not_taken_for_groups(read):
    people = pd.DataFrame({"participant_id": [f"sub-{i}" for i in range(60)]})
    with pytest.raises(UsageError, match="covariates"):
        read("participant_id|age\n" + "".join(f"sub-{i}|{i}\n" for i in range(60)), people, between="age")


def groups(read, *labels):
    rows = "".join(f"sub-0{i}|{label}\n" for i, label in enumerate(labels, 1))
    return list(read(f"participant_id|group\n{rows}").table["group"])


def test_groups_are_those_that_were_meant(read):
    assert groups(read, "1.1", "1.10", "2.50") == ["1.1", "1.10", "2.5"]
    assert groups(read, "1", "1.0", "02") == ["1", "1", "2"]
    assert groups(read, "contr\u00f4le", "contro\u0302le", "x") == ["contr\u00f4le", "contr\u00f4le", "x"]
    assert groups(read, "+", "-", "-") == ["+", "-", "-"]
    with pytest.raises(DataError, match="no group for sub-02"):
        groups(read, "HC", "-", "GD")


def test_columns_come_from_phenotype_too(read, tmp_path):
    (tmp_path / "phenotype").mkdir()
    (tmp_path / "phenotype/bis.tsv").write_text("participant_id\tBIS\nsub-03\t7\nsub-01\t5\nsub-02\t6\n")
    assert list(read("participant_id\nsub-01\n", covariates=["BIS"]).table["BIS"]) == [5, 6, 7]
    with pytest.raises(DataError, match=r"phenotype/: there is no column BISS\. Did you mean BIS"):
        read("participant_id\nsub-01\n", covariates=["BISS"])


@pytest.mark.parametrize(
    ("scores", "code"),
    [
        ((21, 35, 48, -999), -999),
        ((21, 35, 48, 999), 999),
        ((21, 35, 48, -1), -1),
        ((-2.5, 0, 1.5, -99), -99),
        ((85, 110, 120, 99), None),
        ((-1, 1, 1, -1), None),
        ((-1, 0, 1, 0), None),
        ((-12, 3, 8, -9), None),
    ],
)
def test_a_code_for_a_missing_covariate_is_questioned(read, scores, code):
    people = pd.DataFrame({"participant_id": [f"sub-{i}" for i in range(4)]})
    content = "participant_id|score\n" + "".join(f"sub-{i}|{score}\n" for i, score in enumerate(scores))
    if code:
        with pytest.raises(DataError, match=f"score is {code} for sub-3"):
            read(content, people, covariates=["score"])
    accepted = read(content, people, covariates=["score"], real_values=[code] if code else [])
    assert tuple(accepted.table["score"]) == scores
