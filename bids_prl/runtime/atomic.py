"""Files that appear whole or not at all, however many jobs write them."""

import errno
import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

log = logging.getLogger(__name__)

_LEASE = 30.0  # seconds


def scratch_name(path: Path) -> Path:
    """A hidden sibling that no other job uses and no search for results finds."""
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex}.partial")


def remove_scratch_folders(path: Path) -> None:
    """Also those that killed jobs left."""
    for folder in path.parent.glob(f".{path.name[:100]}.*.partial"):
        shutil.rmtree(folder, ignore_errors=True)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def one_at_a_time(path: Path, work: str) -> Iterator[None]:
    """The lock dies with its job.

    Without flock it is a lease, which its holder keeps renewing and any node may take once it lapses.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():  # git-annex has stored it
        path.unlink(missing_ok=True)
    try:
        lock = _acquired(FileLock(path, fallback_to_soft=False), work)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        lock = _acquired(SoftFileLease(path.with_suffix(".lease"), lease_duration=_LEASE), work)
    try:
        yield
    finally:
        lock.release()


def _acquired(lock: BaseFileLock, work: str) -> BaseFileLock:
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another job to finish %s.", work)
        lock.acquire()
    return lock
