"""An output folder. Results are published in sets, each vouched for by a record that is written last."""

import os
import platform
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from bids_prl import __version__
from bids_prl.dataset.tables import read_json
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import FORMAT_VERSION, json_bytes, parse_table, table_files
from bids_prl.errors import CannotCreateError, DataError
from bids_prl.runtime.atomic import remove_scratch_folders, scratch_name, write_atomically
from bids_prl.runtime.caches import is_writable

_DESCRIPTION = "dataset_description.json"
_PASSING = b".*.lock\n.*.partial\n.*.seen\n"
_LIBRARIES = ["cmdstanpy", "nibabel", "nilearn", "numba", "numpy", "nutpie", "pandas", "pybids", "scipy", "sympy"]
_FIXED_DESCS = {
    "agents": "From simulated players at each group's mean parameters.",
    "trials": "One row a trial, with the values of the fitted learning model.",
    "thresholded": "A group map that is zero outside the clusters that survive correction.",
    "thresholdedSmallVolume": "The same, for correction within the small volume.",
    "smallVolume": "From correction within the small volume.",
}


@dataclass(frozen=True)
class Output:
    root: Path
    command: str | None = None  # that is writing to it

    @property
    def provenance(self) -> dict[str, Any]:
        return {"Command": self.command, "Libraries": _library_versions()}

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse a folder that is, or lies in, somebody else's data."""
        root = self.root.resolve()
        cure = "Give a new folder, such as derivatives/bids_prl."
        for source in (path.resolve() for path in inputs):
            if root.is_relative_to(source) and source / "derivatives" not in root.parents:
                raise CannotCreateError(f"{self.root} would put results among the input data of {source}. {cure}")
        if (root / _DESCRIPTION).exists():
            makers = read_json(root / _DESCRIPTION).get("GeneratedBy")
            if not (
                isinstance(makers, list) and any(isinstance(m, dict) and m.get("Name") == "bids_prl" for m in makers)
            ):
                raise CannotCreateError(f"{self.root} holds a dataset that bids_prl did not write. {cure}")
            self.record(_DESCRIPTION)
        elif any(root.glob("sub-*/")) and not (root / _DESCRIPTION).exists():  # another job may just have begun
            raise CannotCreateError(f"{self.root} holds sub-* folders that bids_prl did not write. {cure}")
        if not is_writable(root):
            raise CannotCreateError(f"{self.root} cannot be written: it is not a writable folder, nor in one. {cure}")

    def prepare(self, descriptions: Mapping[str, str], **sources: Path) -> None:
        """Write the top-level files. `descriptions` of desc entities, and source datasets, add to those there."""
        links = {name: os.path.relpath(path.resolve(), self.root.resolve()) for name, path in sources.items()}
        description = {
            "Name": "bids_prl: model-based fMRI of probabilistic reversal learning",
            "BIDSVersion": "1.10.0",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "bids_prl", "Version": __version__}],
            "DatasetLinks": (self.record(_DESCRIPTION) or {}).get("DatasetLinks", {}) | links,
            "FormatVersion": FORMAT_VERSION,
        }
        known = self.root / "descriptions.tsv"
        earlier = dict(parse_table(known.read_bytes()).to_numpy()) if known.exists() else {}
        merged = {f"desc-{k.removeprefix('desc-')}": v for k, v in {**earlier, **_FIXED_DESCS, **descriptions}.items()}
        table = pd.DataFrame(sorted(merged.items()), columns=["desc_id", "description"])
        ignored = "".join(f"{pattern}\n" for pattern in names.IGNORED_BY_VALIDATOR).encode()
        try:
            self.write({_DESCRIPTION: json_bytes(description), ".bidsignore": ignored, "group/.gitignore": _PASSING})
            self.write(table_files(known.name, table, {}))
        except OSError as error:
            raise CannotCreateError(f"{self.root} cannot be written: {error.strerror}. Give another folder.") from None

    def write(self, files: Mapping[str, bytes | Path]) -> None:
        """Files that already have this content are left alone. Those given as paths are moved here."""
        for name, content in files.items():
            path = self.root / name
            if isinstance(content, Path):
                path.parent.mkdir(parents=True, exist_ok=True)
                content.replace(path)
            elif not (path.exists() and path.read_bytes() == content):
                write_atomically(path, content)

    def record(self, name: str) -> dict[str, Any] | None:
        path = self.root / name
        if not path.exists():
            return None
        record = read_json(path)
        if record.get("FormatVersion", 0) > FORMAT_VERSION:
            raise DataError(f"{path} was written by a later bids_prl, in format {record['FormatVersion']}. Upgrade.")
        return record

    def complete_record(self, name: str) -> dict[str, Any] | None:
        """The record, if none of its files has gone."""
        record = self.record(name)
        return record if record and all((self.root / f).exists() for f in record["Files"]) else None

    def is_current(self, name: str, key: str) -> bool:
        return (self.complete_record(name) or {}).get("Key") == key

    def publish(self, name: str, key: str, files: Mapping[str, bytes | Path], details: Mapping[str, Any]) -> None:
        """Replace a record's set. `key` identifies all that the files depend on."""
        # Stale files go first, so that an interruption cannot leave old and new side by side.
        if (self.record(name) or {}).get("Key") != key:
            self.withdraw(name)
        self.write(files)
        stamp = {"FormatVersion": FORMAT_VERSION, "Version": __version__} | self.provenance
        self.write({name: json_bytes(stamp | {"Key": key, **details, "Files": list(files)})})

    @contextmanager
    def staging(self, name: str) -> Iterator["Output"]:
        """A hidden folder for a record's set, where that is too large to keep in memory until it is published."""
        record = self.root / name
        remove_scratch_folders(record)
        try:
            yield Output(scratch_name(record))
        finally:
            remove_scratch_folders(record)

    def withdraw(self, name: str) -> None:
        """Remove a record's set."""
        for file in map(Path, [*(self.record(name) or {}).get("Files", []), name]):
            if not file.is_absolute() and ".." not in file.parts:
                (self.root / file).unlink(missing_ok=True)


@cache
def _library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
