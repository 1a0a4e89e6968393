import pytest

pytestmark = pytest.mark.usefixtures("_without_figures")


def report(study):
    return " ".join((study.out / "report.html").read_text().split())


def test_the_methods_follow_the_settings(study):
    assert "smoothed at 6 mm" in report(study)
    assert "500 sign flips" in report(study)
    study.configure('correction = "random fields"\n[first_level]\nsmoothing = 7.5\n')
    assert study("all")[0] == 0
    assert "smoothed at 7.5 mm" in report(study)
    assert "Friston KJ" in report(study)
    assert "Winkler" not in report(study)


def test_stale_group_maps_leave_the_report(study):
    assert study("behavior")[0] == 0
    assert 'id="imaging"' in report(study)
    study.configure("[first_level]\nsmoothing = 4\n")
    assert study("participant", "--participant-label", "01")[0] == study("behavior")[0] == 0
    assert 'id="imaging"' not in report(study)


def test_a_fit_that_does_not_converge_feeds_nothing_and_is_reported(study):
    study.config.write_text('[fit]\nmodels = "dual"\nchains = 2\ndraws = 100\nmax_draws = 100\n')
    code, messages = study("behavior")
    assert (code, "has converged" in messages) == (65, True)
    assert "dual did not converge" in report(study)
    assert not list(study.out.rglob("*desc-trials*"))
    assert study("participant")[0] == 65
