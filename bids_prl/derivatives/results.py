"""An output folder's results, read back. Only those that belong to the given fit are seen."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bids_prl.derivatives import names
from bids_prl.derivatives.fit_store import StoredFit
from bids_prl.derivatives.formats import parse_table
from bids_prl.derivatives.output import Output

Record = dict[str, Any]


@dataclass(frozen=True)
class Results:
    output: Output
    fit: StoredFit
    space: str | None = None  # where there are maps in several

    @property
    def task(self) -> str:
        return self.fit.details["Task"]

    @property
    def model(self) -> str | None:
        return self.fit.details["Model"]

    def table(self, name: str) -> pd.DataFrame | None:
        path = self.output.root / name
        return parse_table(path.read_bytes()) if path.exists() else None

    def sidecar(self, name: str) -> Record:
        return json.loads((self.output.root / names.sidecar(name)).read_bytes())

    def cohort_table(self, suffix: str, model: str | None = None) -> pd.DataFrame | None:
        """From the output or, where the fit came from elsewhere, from the fit."""
        name = names.cohort_table(self.task, suffix, model)
        table = self.table(name)
        return self.fit.table(name) if table is None and name in self.fit.members else table

    def sessions(self, participant_id: str) -> dict[str, Record]:
        """One person's first-level records, by prefix."""
        return self._records(f"{participant_id}/**", self.fit.hash_for(participant_id))

    def group(self) -> tuple[str, Record] | None:
        """The prefix and record of the group maps, unless some of their sessions have been redone since."""
        for prefix, record in self._records("group", self.fit.details["FitHash"]).items():
            if all((self.output.record(name) or {}).get("Key") == key for name, key in record["Sessions"].items()):
                return prefix, record
        return None

    def _records(self, folders: str, fit_hash: str) -> dict[str, Record]:
        space = (self.space or "*").partition(":")[0]
        paths = sorted(self.output.root.glob(f"{folders}/*task-{self.task}_space-{space}_glm.json"))
        found = {
            name: self.output.complete_record(name)
            for name in (p.relative_to(self.output.root).as_posix() for p in paths)
        }
        return {
            name.removesuffix("_glm.json"): record
            for name, record in found.items()
            if record and record["FitHash"] == fit_hash
        }
