import pandas as pd

from bids_prl.demo.cli import main


def test_the_demo_finds_what_was_planted_and_nothing_else(tmp_path, capsys):
    assert main([str(tmp_path)]) == 0
    findings = pd.read_table(tmp_path / "findings.tsv")
    assert len(findings) > 50
    assert findings[~(findings["planted"] & findings["found"])].empty
    assert str(tmp_path / "results") in capsys.readouterr().out


def test_the_demo_overwrites_no_other_dataset(tmp_path):
    (tmp_path / "bids").mkdir()
    (tmp_path / "bids/participants.tsv").write_text("mine")
    assert main([str(tmp_path)]) == 73
    assert (tmp_path / "bids/participants.tsv").read_text() == "mine"
