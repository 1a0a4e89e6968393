"""An output folder. Results are published in sets, each vouched for by a record that appears last.

One rule keeps it true: a file that we wrote is either current or gone, and any other is never touched.
"""

import platform
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from bids_prl.dataset.tables import read_json
from bids_prl.derivatives import names
from bids_prl.derivatives.description import DESCRIPTION, is_ours, top_level_files
from bids_prl.derivatives.formats import FORMAT_VERSION
from bids_prl.derivatives.pages import Pages
from bids_prl.derivatives.records import Record
from bids_prl.errors import CannotCreateError, DataError
from bids_prl.runtime.atomic import remove_scratch_folders, scratch_name, write_atomically
from bids_prl.runtime.caches import is_writable

Kind = TypeVar("Kind", bound=Record)

_LIBRARIES = ["cmdstanpy", "nibabel", "nilearn", "numba", "numpy", "nutpie", "pandas", "pybids", "scipy", "sympy"]
_WITH_SIDECARS = (".tsv", ".json", ".nii.gz")


@dataclass(frozen=True)
class Output:
    root: Path
    command: str | None = None  # that is writing to it

    @cached_property
    def pages(self) -> Pages:
        return Pages(self.root)

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse a folder that is, or lies in, somebody else's data."""
        root = self.root.resolve()
        cure = "Give a new folder, such as derivatives/bids_prl."
        for source in (path.resolve() for path in inputs):
            if root.is_relative_to(source) and source / "derivatives" not in root.parents:
                raise CannotCreateError(f"{self.root} would put results among the input data of {source}. {cure}")
        if (description := self.read(DESCRIPTION)) is not None:
            makers = description.get("GeneratedBy")
            if not (isinstance(makers, list) and any(map(is_ours, makers))):
                raise CannotCreateError(f"{self.root} holds a dataset that bids_prl did not write. {cure}")
            top_level_files(root, [], {})  # what users added must be readable, to be kept
        elif any(root.glob("sub-*/")) and not (root / DESCRIPTION).exists():  # another job may just have begun
            raise CannotCreateError(f"{self.root} holds sub-* folders that bids_prl did not write. {cure}")
        if not is_writable(root):
            raise CannotCreateError(f"{self.root} cannot be written: it is not a writable folder, nor in one. {cure}")

    def describe(self, designs: Collection[str] = (), **sources: Path) -> None:
        """Bring the top-level files up to date."""
        try:
            self.write(top_level_files(self.root, designs, sources))
        except OSError as error:
            raise CannotCreateError(f"{self.root} cannot be written: {error.strerror}. Give another folder.") from None

    def write(self, files: Mapping[str, bytes | Path]) -> None:
        """Files that already have this content are left alone. Those given as paths are moved here."""
        for name, content in files.items():
            path = self.root / name
            if isinstance(content, Path):
                path.parent.mkdir(parents=True, exist_ok=True)
                content.replace(path)
            elif name.endswith(".html"):
                self.pages.put(name, content)
            elif not (path.exists() and path.read_bytes() == content):
                write_atomically(path, content)

    def read(self, name: str) -> dict[str, Any] | None:
        """A JSON file of ours, if it is there."""
        path = self.root / name
        try:
            content = read_json(path) if path.exists() else None
        except FileNotFoundError:  # another job has just withdrawn it
            return None
        if content and isinstance(stamp := content.get("FormatVersion"), int) and stamp > FORMAT_VERSION:
            raise DataError(f"{path} was written by a later bids_prl, in format {stamp}. Upgrade.")
        return content

    def record(self, name: str, kind: type[Kind]) -> Kind | None:
        content = self.read(name)
        try:
            return None if content is None else kind.model_validate(content)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise DataError(f"{self.root / name} is not as bids_prl wrote it (see {place}). Move it away.") from None

    def complete_record(self, name: str, kind: type[Kind]) -> Kind | None:
        """The record, if none of its files has gone."""
        record = self.record(name, kind)
        return record if record and all(map(self._exists, record.files)) else None

    def record_names(self, pattern: str) -> list[str]:
        """Those that match, and those whose sets were begun and not finished."""
        paths = [*self.root.glob(pattern), *self.root.glob(names.pending(pattern))]
        found = (path.with_name(path.name.removeprefix(".").removesuffix(".pending")) for path in paths)
        return sorted({path.relative_to(self.root).as_posix() for path in found})

    def is_current(self, name: str, key: str) -> bool:
        record = self.complete_record(name, Record)
        return record is not None and record.key == key

    def publish(self, name: str, record: Record, files: Mapping[str, bytes | Path]) -> None:
        """Replace a record's set. The record is pending while its files are written, so that none is ever unlisted."""
        earlier = self._listings(name)
        self._refuse_to_overwrite(files.keys() - {file for each in earlier for file in each.files})
        # Stale files go first, so that an interruption cannot leave old and new side by side.
        if any(each.key != record.key for each in earlier):
            self.withdraw(name)
        made = {"command": self.command, "libraries": _library_versions(), "files": list(files)}
        pending = self.root / names.pending(name)
        write_atomically(pending, record.model_copy(update=made).as_bytes())
        self.write(files)
        with suppress(FileNotFoundError):  # another job has published the same
            pending.replace(self.root / name)

    def withdraw(self, name: str) -> bool:
        """Remove a record's set, and say whether there was one."""
        listings = self._listings(name)
        for file in (
            [*(file for each in listings for file in each.files), name, names.pending(name)] if listings else ()
        ):
            if Path(file).is_absolute() or ".." in Path(file).parts:
                continue
            if file.endswith(".html"):
                self.pages.remove(file)
            else:
                (self.root / file).unlink(missing_ok=True)
        return bool(listings)

    @contextmanager
    def staging(self, name: str) -> Iterator["Output"]:
        """A hidden folder for a record's set, where that is too large to keep in memory until it is published."""
        record = self.root / name
        remove_scratch_folders(record)
        try:
            yield Output(scratch_name(record))
        finally:
            remove_scratch_folders(record)

    def _exists(self, name: str) -> bool:
        return self.pages.locate(name) is not None if name.endswith(".html") else (self.root / name).exists()

    def _listings(self, name: str) -> list[Record]:
        return [record for each in (name, names.pending(name)) if (record := self.record(each, Record))]

    def _refuse_to_overwrite(self, unlisted: Iterable[str]) -> None:
        """A table or map that no record lists may still be ours, which its sidecar's stamp shows."""
        for name in unlisted:
            if name.endswith(_WITH_SIDECARS) and (self.root / name).exists():
                sidecar = self.root / names.sidecar(name)
                if not (
                    sidecar.exists()
                    and any(mark in sidecar.read_bytes() for mark in (b"FormatVersion", b"by bids_prl"))
                ):
                    raise CannotCreateError(f"{self.root / name} is not ours, and a result needs its name. Rename it.")


@cache
def _library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
