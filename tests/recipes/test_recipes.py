"""Each recipe, on real local DataLad datasets and a real one-node Slurm."""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.recipes.conftest import RECIPES, require, shell
from tests.stages.conftest import results

pytestmark = pytest.mark.container

IDENTITY = {"NAME": "test", "EMAIL": "test@example.invalid"}


def assert_same_results(out, expected):
    def numbers(folder):
        return {name: data for name, data in results(folder).items() if name.suffix in (".gz", ".tsv")}

    assert numbers(out) == numbers(expected) != {}


@pytest.fixture
def serial(image, study):
    """The results of one call in the image."""
    out = study.root / "serial"
    shell(
        "apptainer", "run", "--cleanenv", "--bind", study.root, image, study.bids, out, "all", "--config", study.config
    )
    return out


@pytest.fixture
def datasets(study):
    """Raw data and fMRIPrep's output as two DataLad datasets, with their images annexed."""
    require("datalad", "git-annex")
    os.environ.update({f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in IDENTITY.items()})
    os.environ.update(DATALAD_LOCATIONS_CACHE=str(study.root / "cache"))
    raw = shutil.copytree(study.bids, study.root / "raw", ignore=shutil.ignore_patterns("derivatives"))
    fmriprep = shutil.copytree(study.bids / "derivatives/fmriprep", study.root / "fmriprep")
    shutil.copy(raw / "dataset_description.json", fmriprep)
    for folder, options in ((raw, ["-c", "text2git"]), (fmriprep, [])):
        shell("datalad", "create", "--force", *options, folder)
        shell("datalad", "save", "--dataset", folder)
    assert next(fmriprep.glob("sub-01/func/*bold.nii.gz")).is_symlink()
    return raw, fmriprep


def test_slurm(slurm, image, study, serial):
    out = study.root / "two words"
    variables = os.environ | {"IMAGE": str(image), "CPUS": "1", "APPTAINER_BIND": str(study.config)}
    shell(RECIPES / "slurm.sh", study.bids, out, "--config", study.config, env=variables)
    slurm()
    assert len(list(out.glob(".logs/participant-*.log"))) == 8
    assert_same_results(out, serial)


def test_dask_on_slurm(slurm, study):
    out = study.root / "dask"
    call = [study.bids, out, "all", "--config", study.config]
    shell(sys.executable, RECIPES / "dask_on_slurm.py", "lo", 2, *call, cwd=study.root, timeout=600)
    assert results(out) == results(study.out)


def test_datalad_run_records_a_run(datasets, study):
    (raw, fmriprep), project = datasets, study.root / "project"
    shell("datalad", "create", project)
    for source in datasets:
        shell("datalad", "clone", "-d", project, source, project / source.name)
    app = [Path(sys.executable).with_name("bids_prl"), raw.name, "results", "all", "--derivatives", fmriprep.name]
    for _ in range(2):  # the second finds annexed results, and nothing to do
        shell("datalad", "run", "-i", raw.name, "-i", fmriprep.name, "--", *app, "--config", study.config, cwd=project)
    assert shell("git", "log", "--format=%s", cwd=project).count("[DATALAD RUNCMD]") == 1
    assert next(project.glob("fmriprep/sub-01/func/*bold.nii.gz")).is_symlink()
    assert_same_results(project / "results", study.out)


def test_datalad_containers_run(datasets, image, study, serial):
    project = study.root / "project"
    shell(RECIPES / "datalad.sh", project, *datasets, image, study.config)
    assert shell("git", "log", "-1", "--format=%s", cwd=project) == "[DATALAD RUNCMD] Run bids_prl\n"
    assert shell("git", "status", "--porcelain", cwd=project) == ""
    assert ".work" not in shell("git", "ls-files", cwd=project)
    assert_same_results(project / "results", serial)


def test_babs(slurm, datasets, image, study, serial):
    require("babs")
    root, (raw, fmriprep) = study.root, datasets
    app = ["apptainer", "run", "--cleanenv", "--bind", root, image, raw]
    shell(*app, root / "fit", "behavior", "--config", study.config)
    text = (RECIPES / "babs.yaml").read_text().replace("/PATH/TO", str(root))
    text = text.replace('preamble: ""', f"preamble: export APPTAINER_NO_PRIVS=1 PATH={os.environ['PATH']}")
    (root / "babs.yaml").write_text(text.replace("RAW_URL", str(raw)).replace("FMRIPREP_URL", str(fmriprep)))
    (root / "scratch").mkdir()
    shell("datalad", "create", root / "container")
    shell("datalad", "containers-add", "bids-prl", "--url", image, cwd=root / "container")
    options = [
        "--container_ds",
        root / "container",
        "--container_name",
        "bids-prl",
        "--container_config",
        root / "babs.yaml",
    ]
    shell("babs", "init", root / "babs", *options, "--processing_level", "subject", "--queue", "slurm")
    shell("babs", "submit", root / "babs")
    slurm()
    shell("babs", "merge", root / "babs")
    shell("datalad", "clone", f"ria+file://{root}/babs/output_ria#~data", root / "merged")
    shell("datalad", "get", *root.glob("merged/*.zip"), cwd=root / "merged")
    shell("unzip", "-oq", root / "merged/*.zip", "-d", root / "unzipped")
    out = root / "unzipped/bids_prl"
    shell(*app, out, "group", "--config", study.config, "--fit-dir", root / "fit")
    for name in [*serial.glob("sub-*/func/*.nii.gz"), *serial.glob("group/*.nii.gz")]:
        assert (out / name.relative_to(serial)).read_bytes() == name.read_bytes()
    assert len(pd.read_table(next(out.glob("group/*_tests.tsv")))) > 20
