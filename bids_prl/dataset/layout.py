"""Finding files in BIDS folders, with pybids."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from glob import glob
from pathlib import Path
from typing import Any

from bids import BIDSLayout, BIDSLayoutIndexer

from bids_prl.dataset.tables import read_json
from bids_prl.errors import MissingInputError, NotBidsError

_ENTITY = re.compile(r"run-\d+|(?!run-)[a-z]+-[A-Za-z0-9+]+")
_DATA_TYPES = {"beh", "eeg", "emg", "func", "ieeg", "meg", "motion", "nirs", "perf", "pet"}


@dataclass(frozen=True)
class BidsFile:
    root: Path
    path: Path

    @cached_property
    def entities(self) -> dict[str, str]:
        """As the name spells them, so that outputs can carry them unchanged."""
        return parse_entities(self.path.name)

    @property
    def stem(self) -> str:
        return self.path.name.rpartition("_")[0]

    @property
    def key(self) -> str:
        """The path from the root, without suffix and extension."""
        return f"{self.path.parent.relative_to(self.root).as_posix()}/{self.stem}"

    @property
    def participant_id(self) -> str:
        return f"sub-{self.entities['sub']}"

    @property
    def session(self) -> str | None:
        return f"ses-{self.entities['ses']}" if "ses" in self.entities else None

    @property
    def identity(self) -> frozenset[tuple[str, str | None]]:
        """The same for names that mean the same, such as run-1 and run-01."""
        return frozenset((key, _comparable(key, value)) for key, value in self.entities.items())

    @property
    def is_valid(self) -> bool:
        """Whether its name and place are as BIDS has them."""
        *folders, kind = self.path.parent.relative_to(self.root).parts or [""]
        placed = folders == list(filter(None, [self.participant_id, self.session])) and kind in _DATA_TYPES
        return placed and all(map(_ENTITY.fullmatch, self.stem.split("_")))

    def has(self, entities: Mapping[str, str]) -> bool:
        return all(_comparable(key, self.entities.get(key)) == _comparable(key, v) for key, v in entities.items())


def parse_entities(name: str) -> dict[str, str]:
    return dict(part.split("-", 1) for part in name.split("_") if "-" in part)


def require_dataset(root: Path) -> None:
    if not root.is_dir():
        raise MissingInputError(
            f"{root}: there is no such folder or file. Check the path and, in a container, the mount."
        )
    description = root / "dataset_description.json"
    if not (description.exists() or description.is_symlink()) or not any(root.glob("sub-*/")):
        raise NotBidsError(
            f"{root} is not a BIDS dataset. Give the folder that holds dataset_description.json and the sub-* folders."
        )


def find_files(root: Path, endings: Iterable[str], people: Collection[str] = ()) -> list[BidsFile]:
    """The files with these endings, at the top level and in the folders of `people` (by default, of everyone)."""
    wanted = "|".join(map(re.escape, endings))
    ignored = [rf"^(?!.*({wanted})$).*\.[^/]*$", r"^/(?!sub-)[^/.]*$", r"/(anat|dwi|fmap|figures|log)$"]
    if people:
        ignored.append(rf"^/(?!({'|'.join(map(re.escape, people))})(/|$))sub-")
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False, ignore=[re.compile(p) for p in ignored])
    root = root.absolute()
    layout = BIDSLayout(root, validate=False, indexer=indexer)
    return [BidsFile(root, Path(path)) for path in sorted(layout.get(return_type="filename"))]


def table_states(root: Path) -> list[tuple[str, int, int]]:
    """The name, size and date of each table of a raw dataset. One that has not been fetched has neither."""
    states = []
    for pattern in ("*.tsv", "sub-*/*.tsv", "sub-*/*/*.tsv", "sub-*/ses-*/*/*.tsv", "phenotype/*.tsv"):
        for name in glob(pattern, root_dir=root):  # noqa: PTH207  (several times as fast as Path.glob)
            try:
                state = os.stat(f"{root}/{name}")  # noqa: PTH116
                states.append((name, state.st_size, state.st_mtime_ns))
            except FileNotFoundError:
                states.append((name, 0, 0))
    return sorted(states)


def inherited_metadata(file: BidsFile, sidecars: Iterable[BidsFile]) -> dict[str, Any]:
    """The sidecars that apply to a file, merged so that the most specific wins."""
    metadata: dict[str, Any] = {}
    for sidecar in sorted((s for s in sidecars if file.has(s.entities)), key=lambda s: len(s.entities)):
        metadata |= read_json(sidecar.path)
    return metadata


def _comparable(key: str, value: str | None) -> str | None:
    return value.lstrip("0") if value is not None and key in ("run", "echo", "res") else value
