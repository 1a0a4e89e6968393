"""Where compiled code and scratch files go."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("BIDS_PRL_CACHE") or user_cache_path("bids_prl"))


def templateflow_home() -> Path:
    return Path(os.environ.get("TEMPLATEFLOW_HOME") or user_cache_path("templateflow"))


def is_writable(folder: Path) -> bool:
    """Whether the folder can be written in, once it has been made."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.access(each, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def use_cache(folder: Path) -> None:
    """Send every library's cache to one folder. They read these variables as they load, so this comes first."""
    folder = folder.absolute()
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():  # it may lie in a DataLad dataset
        (folder / ".gitignore").write_text("*\n")
    os.environ["TEMPLATEFLOW_HOME"] = str(templateflow_home())  # stays where it was
    os.environ.update(BIDS_PRL_CACHE=str(folder), XDG_CACHE_HOME=str(folder), MPLCONFIGDIR=str(folder / "matplotlib"))
    if " " not in str(folder):  # make cannot build Stan programs in such a place
        os.environ["TMPDIR"] = str(folder / "tmp")
