"""The real Dockerfile, in Apptainer."""

import json
import os
import shutil

import pandas as pd
import pytest

from bids_prl.cli.demo import main as demo
from bids_prl.demo import findings, three_groups
from tests.conftest import validator_errors
from tests.recipes.conftest import require, shell

pytestmark = pytest.mark.container


@pytest.fixture
def confined(image, tmp_path):
    """The start of a command: no privileges and no network, and neither home nor /tmp can be written."""
    (empty := tmp_path / "empty").mkdir()
    (tmp_path / "out").mkdir()

    def start(verb, bids, *more):
        binds = f"{bids}:/data:ro,{tmp_path}/out:/out,{empty}:/root:ro,{empty}:/tmp:ro,{empty}:/var/tmp:ro"
        flags = ["--no-privs", "--containall", "--no-mount", "home,tmp", "--net", "--network", "none"]
        return ["apptainer", verb, *flags, "--bind", binds, *more, image]

    return start


def test_the_demo_is_analysed(confined, tmp_path):
    assert demo([str(tmp_path / "demo"), "--simulate-only"]) == 0
    shell(*confined("exec", tmp_path / "demo/bids"), "sh", "-c", "! touch ~/x && ! touch /tmp/x && ! touch /data/x")
    (tmp_path / "out/study.toml").write_text(
        '[group]\natlases = ["HarvardOxford", "/usr/share/mricron/templates/brodmann.nii.gz"]\n'
    )
    for level in ("participant", "group"):
        shell(*confined("run", tmp_path / "demo/bids"), "/data", "/out/results", level, "--config", "/out/study.toml")
    results = tmp_path / "out/results"
    table = findings.compare_with_truth(results, three_groups.SCENARIO)
    assert table["found"][table["planted"]].all()
    assert pd.read_table(next(results.glob("group/*-choice_test-mean_clusters.tsv")))["region_brodmann"][0] in (3, 4, 6)
    assert validator_errors(results) == []


def test_stan_agrees_with_the_default_engine(confined, study, tmp_path):
    options = ["--config", "/data/study.toml", "--engine", "stan", "--work-dir", "/out/work"]
    shell(*confined("run", study.root), "/data/bids", "/out/results", "behavior", *options)
    assert json.loads((tmp_path / "out/results/group/task-prl_fit.json").read_text())["Engine"] == "stan"
    stan = pd.read_table(tmp_path / "out/results/group/task-prl_model-delta_parameters.tsv")
    assert ((stan["mean"] - study.table("group/*_parameters.tsv")["mean"]).abs() < 0.25 * stan["sd"]).all()


def test_an_unknown_user_on_an_older_processor_shares_the_work_folder(image, study, tmp_path):
    """The image is unpacked and entered as `docker run --user` would, and the processor is emulated."""
    require("qemu-x86_64-static")
    root = tmp_path / "root"
    for name in ("dev", "proc"):
        (root / name).mkdir(parents=True)
    folders = ["/bin", "/lib", "/lib64", "/opt", "/usr"]
    shell("apptainer", "exec", "--bind", f"{root}:/copy", image, "cp", "-dR", "--preserve=mode", *folders, "/copy")
    shutil.copy(shutil.which("qemu-x86_64-static"), root)
    shutil.copytree(study.root, root / "study")
    shell("chown", "-R", "4321", root / "study")
    mounts = f"mount --rbind /dev {root}/dev && mount -t proc proc {root}/proc"
    enter = [
        "unshare",
        "--mount",
        "--net",
        "sh",
        "-c",
        f'{mounts} && exec "$@"',
        "sh",
        "chroot",
        "--userspec=4321:4321",
    ]
    for out, emulator in (("native", []), ("old", ["/qemu-x86_64-static", "-cpu", "Nehalem"])):
        call = ["/opt/env/bin/python", "-m", "bids_prl", "/study/bids", f"/study/{out}", "participant"]
        call += ["--participant-label=01", "--config=/study/study.toml", "--work-dir=/study/work"]
        shell(*enter, root, *emulator, *call, env={"PATH": os.environ["PATH"], "HOME": "/"})
    assert len(list((root / "study/work/bids_prl/numba").iterdir())) == 2
    native, old = (pd.read_table(next(root.glob(f"study/{out}/group/*_parameters.tsv"))) for out in ("native", "old"))
    assert ((native["mean"] - old["mean"]).abs() < 0.25 * native["sd"]).all()
    assert len(list(root.glob("study/old/sub-01/func/*statmap.nii.gz"))) == 18
    shutil.rmtree(root)
