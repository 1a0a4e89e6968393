import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.stages.conftest import _analysed, study, until  # noqa: F401

RECIPES = Path(__file__).parents[2] / "recipes"


def shell(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **settings)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def require(*programs):
    if lacking := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"{', '.join(lacking)} not found; `make test-container` installs it")


@pytest.fixture
def image():
    if "BIDS_PRL_IMAGE" not in os.environ:
        pytest.skip("there is no image; `make test-container` builds one")
    os.environ["APPTAINER_NO_PRIVS"] = "1"  # as for anyone but root
    return Path(os.environ["BIDS_PRL_IMAGE"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm():
    """One node, on the loopback interface. Returns a function that waits for the queue to empty."""
    require("munged", "slurmctld", "slurmd")
    with ExitStack() as stack:
        folder, host = Path(stack.enter_context(TemporaryDirectory(dir="/tmp"))), socket.gethostname().partition(".")[0]
        folder.chmod(0o755)
        settings = f"""
            ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmctldPort={free_port()} SlurmdPort={free_port()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny AuthInfo=socket={folder}/socket SlurmUser=root
            StateSaveLocation={folder}/state SlurmdSpoolDir={folder}/spool SlurmctldPidFile={folder}/control.pid
            SlurmdPidFile={folder}/node.pid ProctrackType=proctrack/linuxproc SelectType=select/cons_tres
            SchedulerParameters=batch_sched_delay=0 SlurmdParameters=config_overrides MailProg=/bin/true
        """.split()
        settings += [
            f"NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=20000",
            "PartitionName=p Nodes=ALL Default=YES",
        ]
        (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
        shell("mungekey", "--keyfile", folder / "key")
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        for daemon in (["munged", "-Ff", f"--socket={folder}/socket", *files], ["slurmctld", "-D"], ["slurmd", "-D"]):
            log = stack.enter_context((folder / f"{daemon[0]}.log").open("w"))
            stack.callback(stack.enter_context(subprocess.Popen(daemon, stdout=log, stderr=log)).terminate)
            until((folder / "socket").exists)
        until(lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True, check=False).stdout)
        stack.callback(shell, "scancel", "--partition=p")
        yield lambda: until(lambda: not shell("squeue", "--noheader"), seconds=600, pause=1)
