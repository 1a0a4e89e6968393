"""Timing commands and functions, each in a process of its own."""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryFile
from typing import NamedTuple

from bids_prl.runtime.threads import single_threaded_blas

# A child's peak memory starts at its parent's, so a small process stands between.
_WATCHER = """
import os, sys
_, status, use = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(f"\\n{use.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    gigabytes: float

    def __str__(self):
        return f"{self.seconds:.{1 if self.seconds >= 1 else 2}f} s, {self.gigabytes:.2f} GB"


def cpu_seconds():
    """Of this process and its finished children, so that other load on the machine counts for little."""
    return sum(os.times()[:4])


def command(*arguments):
    """A call of bids_prl."""
    with TemporaryFile() as log:
        start, cpu = time.perf_counter(), cpu_seconds()
        call = [sys.executable, "-c", _WATCHER, sys.executable, "-m", "bids_prl", *map(str, arguments)]
        done = subprocess.run(call, stdout=subprocess.PIPE, stderr=log, check=False)
        if done.returncode:
            log.seek(0)
            raise RuntimeError(log.read().decode())
    return Cost(time.perf_counter() - start, cpu_seconds() - cpu, int(done.stdout.split()[-1]) * 1024 / 1e9)


def function(prepare, *arguments):
    """`prepare` returns the function to time, which takes no arguments. Its cost and result are returned."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_timed, prepare, *arguments).result()


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def _timed(prepare, *arguments):
    with single_threaded_blas():
        work = prepare(*arguments)
        start, cpu = time.perf_counter(), cpu_seconds()
        result = work()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        return Cost(time.perf_counter() - start, cpu_seconds() - cpu, peak), result
