"""A cohort's fit, stored whole under its hash. The files that users open are copies of its members."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from bids_prl.atomic import scratch_name
from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files, parse_table
from bids_prl.derivatives.output import Output
from bids_prl.errors import DataError

_ARCHIVE = "results.zip"
_DETAILS = "fit.json"


@dataclass(frozen=True)
class StoredFit:
    folder: Path

    @classmethod
    def published_in(cls, output: Output, task: str) -> "StoredFit | None":
        record = output.record(names.fit_record(task))
        fit = cls(output.root / names.fit_store(task, record["Key"])) if record else None
        return fit if fit and fit.exists else None

    @property
    def exists(self) -> bool:
        return (self.folder / _ARCHIVE).exists()

    @cached_property
    def details(self) -> dict[str, Any]:
        return json.loads(self.files([_DETAILS])[_DETAILS])

    def files(self, members: list[str] | None = None) -> Files:
        """By default, all the results."""
        try:
            with ZipFile(self.folder / _ARCHIVE) as archive:
                members = [name for name in archive.namelist() if name != _DETAILS] if members is None else members
                return {name: archive.read(name) for name in members}
        except BadZipFile as error:
            raise DataError(
                f"{self.folder}: the stored fit is damaged ({error}). Delete this folder and fit again."
            ) from None

    def table(self, name: str) -> pd.DataFrame:
        return parse_table(self.files([name])[name])

    def publish(self, output: Output) -> None:
        record, key = names.fit_record(self.details["Task"]), self.details["FitHash"]
        if not output.is_current(record, key):
            output.publish(record, key, self.files(), self.details)

    @contextmanager
    def create(self) -> Iterator["FitWriter"]:
        """The fit appears by one rename. If another job's got there first, that one stands."""
        scratch = scratch_name(self.folder)
        scratch.mkdir(parents=True)
        try:
            with ZipFile(scratch / _ARCHIVE, "w") as archive:
                yield FitWriter(archive)
            try:
                scratch.rename(self.folder)
            except OSError:
                if not self.exists:
                    raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@dataclass(frozen=True)
class FitWriter:
    archive: ZipFile

    def add(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self.archive.writestr(name, content)

    def finish(self, details: Mapping[str, Any]) -> None:
        self.archive.writestr(_DETAILS, json.dumps(details))
