"""The processors and memory that this job was given, which may be a small part of its machine's."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

# A scheduler need not enforce what it grants, but says it. Slurm, Grid Engine, PBS and LSF.
_GRANTED_CPUS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")
_MEGABYTE = 2**20


def available_cpus() -> int:
    from joblib import cpu_count  # knows affinity and a container's quota

    return min([cpu_count(), *filter(None, map(_number, _GRANTED_CPUS))])


def available_memory(root: Path = Path("/")) -> int:
    """In bytes."""
    limits = [
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        *(resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)),
        *_control_group_limits(root),
        _MEGABYTE * _number("SLURM_MEM_PER_NODE"),
        _MEGABYTE * _number("SLURM_MEM_PER_CPU") * _number("SLURM_CPUS_ON_NODE"),
    ]
    return min(limit for limit in limits if limit > 0)


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _control_group_limits(root: Path) -> Iterator[int]:
    """A scheduler sets its limit on an ancestor of the process's own group, so each of those counts."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group.lstrip("/"))
            files = (root / "sys/fs/cgroup" / controllers / folder / name for folder in (own, *own.parents))
            texts = (file.read_text().strip() for file in files if os.access(file, os.R_OK))
            yield from (int(text) for text in texts if text.isdecimal())
