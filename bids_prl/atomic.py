"""Files that appear whole or not at all."""

import os
import uuid
from pathlib import Path


def scratch_name(path: Path) -> Path:
    """A hidden sibling that no other job uses and no search for results finds."""
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex}.partial")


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
