"""Start Dask workers as Slurm jobs, and send a study to them.

    python recipes/dask_on_slurm.py INTERFACE JOBS BIDS_DIR OUTPUT_DIR LEVEL [further options of bids_prl]

INTERFACE is the network that the nodes share, such as ib0. It needs dask-jobqueue.
"""

import subprocess
import sys

from dask_jobqueue import SLURMCluster

if __name__ == "__main__":
    interface, jobs, *arguments = sys.argv[1:]
    with SLURMCluster(cores=1, memory="4GB", walltime="2:00:00", interface=interface) as cluster:
        cluster.scale(jobs=int(jobs))
        command = [sys.executable, "-m", "bids_prl", *arguments, "--scheduler", cluster.scheduler_address]
        sys.exit(subprocess.call(command))
