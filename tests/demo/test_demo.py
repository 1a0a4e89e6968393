import pandas as pd
import pytest
from bids import BIDSLayout

from bids_prl.cli.demo import main
from tests.conftest import validator_errors


@pytest.mark.slow
def test_the_demo_finds_what_was_planted_and_announces_nothing_else(tmp_path, capsys):
    assert main([str(tmp_path)]) == 0
    findings = pd.read_table(tmp_path / "findings.tsv")
    assert len(findings) > 50
    assert findings[~(findings["planted"] & findings["found"])].empty
    assert str(tmp_path / "results/report.html") in capsys.readouterr().out
    for dataset in ("bids", "bids/derivatives/fmriprep", "results"):
        assert validator_errors(tmp_path / dataset) == []
    layout = BIDSLayout(tmp_path / "bids", derivatives=tmp_path / "results")
    assert len(layout.get(scope="raw", suffix="events", extension=".tsv", subject="07")) == 2
    assert len(layout.get(scope="bids_prl", desc="trials", extension=".tsv", subject="07")) == 2
    assert len(layout.get(scope="bids_prl", suffix="statmap", extension=".nii.gz", subject="07")) == 18


@pytest.mark.slow
@pytest.mark.parametrize(("study", "orientation"), [("zuhlsdorff2023", "LAS"), ("lesage2017", "PSL")])
def test_the_papers_demos_find_what_was_planted(tmp_path, study, orientation):
    assert main([str(tmp_path), "--study", study, "--orientation", orientation]) == 0
    planted = pd.read_table(tmp_path / "findings.tsv").query("planted")
    assert (len(planted), planted["found"].all()) == (8, True)


def test_the_demo_overwrites_no_other_dataset(tmp_path):
    (tmp_path / "bids").mkdir()
    (tmp_path / "bids/participants.tsv").write_text("mine")
    assert main([str(tmp_path)]) == 73
    assert (tmp_path / "bids/participants.tsv").read_text() == "mine"
