"""A cohort's fit, stored whole under its hash. The files that users open are copies of its members."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from bids_prl.derivatives import names
from bids_prl.derivatives.formats import Files, array_bytes, parse_table, tsv_text
from bids_prl.derivatives.output import Output
from bids_prl.errors import DataError
from bids_prl.runtime.atomic import remove_scratch_folders, scratch_name

_ARCHIVE = "results.zip"
_DETAILS = "fit.json"
_UNITS = "units.tsv"
_DRAWS = "draws/{}.npy"


@dataclass(frozen=True)
class StoredFit:
    folder: Path

    @classmethod
    def published_in(cls, output: Output, task: str) -> "StoredFit | None":
        record = output.record(names.cohort_record(task, "fit"))
        fit = cls(output.root / names.fit_store(task, record["Key"])) if record else None
        return fit if fit and fit.exists else None

    @property
    def exists(self) -> bool:
        return (self.folder / _ARCHIVE).exists()

    @cached_property
    def details(self) -> dict[str, Any]:
        return json.loads(self.files([_DETAILS])[_DETAILS])

    @cached_property
    def members(self) -> list[str]:
        """The results that are published."""
        return [name for name in self._archive.namelist() if name.startswith(("group/", "sub-"))]

    def files(self, members: list[str] | None = None) -> Files:
        with self._reading():
            return {name: self._archive.read(name) for name in (self.members if members is None else members)}

    @cached_property
    def _archive(self) -> ZipFile:
        """Kept open, as its index grows with the cohort."""
        with self._reading():
            return ZipFile(self.folder / _ARCHIVE)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BadZipFile as error:
            raise DataError(f"{self.folder}: the stored fit is damaged ({error}). Delete it and fit again.") from None

    def table(self, name: str) -> pd.DataFrame:
        return parse_table(self.files([name])[name])

    def draws(self, model: str) -> tuple[pd.DataFrame, np.ndarray]:
        """The units with estimates, and some draws of their parameters, shape (draw, unit, parameter)."""
        name = _DRAWS.format(model)
        draws = np.load(BytesIO(self.files([name])[name]), allow_pickle=False)
        estimated = np.isfinite(draws[0]).all(axis=1)
        return self.table(_UNITS)[estimated].reset_index(drop=True), draws[:, estimated].astype(float)

    def estimates(self, model: str) -> pd.DataFrame:
        """One row for each unit with usable estimates, and one column a parameter."""
        units, table = self.draws(model)[0], self.table(names.cohort_table(self.details["Task"], "parameters", model))
        wide = table.pivot(index=list(units), columns="parameter", values="mean")[table["parameter"].unique()]
        return units.merge(wide.reset_index())

    def hash_for(self, participant_id: str) -> str:
        """What this person's regressors depend on: the whole fit or, without pooling, their own part."""
        return self.details.get("OwnHashes", {}).get(participant_id, self.details["FitHash"])

    def publish(self, output: Output) -> None:
        record, key = names.cohort_record(self.details["Task"], "fit"), self.details["FitHash"]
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
        except OSError as error:  # a failed write does not name its file
            error.filename = error.filename or self.folder
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if self.exists:
                remove_scratch_folders(self.folder)


@dataclass(frozen=True)
class FitWriter:
    archive: ZipFile

    def add(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self.archive.writestr(name, content)

    def add_draws(self, model: str, draws: np.ndarray) -> None:
        self.add({_DRAWS.format(model): array_bytes(draws.astype(np.float32))})

    def finish(self, units: pd.DataFrame, details: Mapping[str, Any]) -> None:
        self.archive.writestr(_UNITS, tsv_text(units))
        self.archive.writestr(_DETAILS, json.dumps(details))
