"""An output folder's top-level files. Users add to these, so we change only our own entries."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bids_prl import __version__
from bids_prl.dataset.tables import read_json, read_table, read_text
from bids_prl.derivatives import names
from bids_prl.derivatives.columns import column_descriptions
from bids_prl.derivatives.formats import FORMAT_VERSION, Files, json_bytes, tsv_text

DESCRIPTION = "dataset_description.json"

_DESCS = "descriptions.tsv"
_PASSING = [".*.lock", ".*.lease", ".*.partial", ".*.pending", ".*.seen"]
_DESIGN = "The design for the contrasts"
_FIXED_DESCS = {
    "agents": "From simulated players at each group's mean parameters.",
    "trials": "One row a trial, with the values of the fitted learning model.",
    "thresholded": "A group map that is zero outside the clusters that survive correction.",
    "thresholdedSmallVolume": "The same, for correction within the small volume.",
    "default": "By the default's statistics, where the study has others.",
    "smallVolume": "From correction within the small volume.",
}


def is_ours(maker: Any) -> bool:
    """Of an entry of GeneratedBy."""
    return isinstance(maker, dict) and maker.get("Name") == "bids_prl"


def top_level_files(root: Path, designs: Collection[str], sources: Mapping[str, Path]) -> Files:
    """`designs` are about to be written. Those of earlier runs stay described while they have files."""
    return {
        DESCRIPTION: _description(root, sources),
        ".bidsignore": _with_lines(root / ".bidsignore", names.IGNORED_BY_VALIDATOR),
        "group/.gitignore": _with_lines(root / "group/.gitignore", _PASSING),
        **_descs(root, designs),
    }


def _description(root: Path, sources: Mapping[str, Path]) -> bytes:
    earlier = _json_at(root / DESCRIPTION)
    links = {name: os.path.relpath(path.resolve(), root.resolve()) for name, path in sources.items()}
    makers = earlier.get("GeneratedBy", [{"Name": "bids_prl"}])
    defaults = {"Name": "bids_prl: model-based fMRI of probabilistic reversal learning", "BIDSVersion": "1.10.0"}
    own = {
        "DatasetType": "derivative",
        "GeneratedBy": [maker | {"Version": __version__} if is_ours(maker) else maker for maker in makers],
        "DatasetLinks": (known if isinstance(known := earlier.get("DatasetLinks"), dict) else {}) | links,
        "FormatVersion": FORMAT_VERSION,
    }
    return json_bytes(defaults | earlier | own)


def _with_lines(path: Path, wanted: list[str]) -> bytes:
    lines = read_text(path).splitlines() if path.exists() else []
    return "".join(f"{line}\n" for line in [*lines, *(line for line in wanted if line not in lines)]).encode()


def _descs(root: Path, designs: Collection[str]) -> Files:
    rows = {}
    if (root / _DESCS).exists():
        table = read_table(root / _DESCS)
        for desc, cells in zip(table.column("desc_id"), table.rows, strict=True):
            rows[desc] = dict(zip(table.header, cells, strict=False))
    for desc, row in list(rows.items()):
        ours = row.get("description", "").startswith(_DESIGN) and len(set(row.values()) - {"n/a", ""}) == 2
        if ours and desc.removeprefix("desc-") not in designs and not any(root.glob(f"sub-*/**/*_{desc}_design.tsv")):
            del rows[desc]
    for name, text in (_FIXED_DESCS | dict.fromkeys(designs, f"{_DESIGN} that its sidecars list.")).items():
        rows.setdefault(f"desc-{name}", {"desc_id": f"desc-{name}", "description": text})
    merged = pd.DataFrame([rows[desc] for desc in sorted(rows)])
    meanings = column_descriptions("descriptions")
    sidecar = {column: {"Description": meanings[column]} for column in ("desc_id", "description")}
    sidecar |= _json_at(root / names.sidecar(_DESCS))
    return {
        _DESCS: tsv_text(merged).encode(),
        names.sidecar(_DESCS): json_bytes(sidecar | {"FormatVersion": FORMAT_VERSION}),
    }


def _json_at(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}
