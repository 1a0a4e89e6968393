"""Results as the bytes of files, each with its sidecar."""

import json
import threading
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from io import BytesIO
from itertools import chain
from typing import TYPE_CHECKING, Any

import nibabel as nib
import numpy as np
import pandas as pd

from bids_prl.derivatives import names
from bids_prl.derivatives.columns import column_descriptions
from bids_prl.glm.voxels import Voxels

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2

_IMPULSE = 0.1  # seconds
_MANY_ROWS = 100
_hdf5 = threading.Lock()  # the library serves one thread at a time

Files = dict[str, bytes]

_TEXT_COLUMNS = [
    "participant_id",
    "session",
    "run",
    "trial_type",
    "choice",
    "side",
    "offered_options",
    "best",
    "context",
    "cell",
    "item",
    "group",
    "condition",
    "contrast",
    "test",
    "level",
    "term",
    "comparison",
    "covariate",
    "variable",
    "slope",
    "name",
    "note",
    "region",
    "space",
    "event",
    "rival",
    "prefers",
]


def json_bytes(content: Mapping[str, Any], indent: int | None = 2) -> bytes:
    text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
    return text.encode(errors="backslashreplace")  # a path in a command need not be UTF-8


def tsv_text(table: pd.DataFrame) -> str:
    table = table.copy(deep=False)
    for position in np.flatnonzero(table.dtypes == "float64") if len(table) > _MANY_ROWS else ():
        numbers = table.iloc[:, position].tolist()  # pandas formats them in the same way, four times as slowly
        table.isetitem(position, np.array([f"{x:.9g}" if x == x else "n/a" for x in numbers], object))
    return table.to_csv(sep="\t", index=False, na_rep="n/a", float_format="%.9g", lineterminator="\n")


def three_columns(events: pd.DataFrame) -> bytes:
    """FSL's format. It needs a duration, which an impulse gets here with its area kept, and a row even if empty."""
    impulse = events["duration"] == 0
    table = events.assign(
        duration=events["duration"].mask(impulse, _IMPULSE),
        modulation=events["modulation"].mask(impulse, events["modulation"] / _IMPULSE),
    )
    return (tsv_text(table).partition("\n")[2] or "0\t0\t0\n").encode()


def parse_table(content: bytes) -> pd.DataFrame:
    text = dict.fromkeys(_TEXT_COLUMNS, "str")
    return pd.read_csv(BytesIO(content), sep="\t", dtype=text, keep_default_na=False, na_values=["n/a"])


def table_files(
    name: str, table: pd.DataFrame, metadata: Mapping[str, Any], columns: Mapping[str, str] | None = None
) -> Files:
    """Columns are described by the name's suffix, and by `columns`."""
    described = {**(columns or {}), **column_descriptions(name.removesuffix(".tsv").rpartition("_")[2])}
    sidecar = {column: {"Description": described[column]} for column in table.columns}
    return {name: tsv_text(table).encode(), names.sidecar(name): json_bytes(sidecar | _stamped(metadata))}


def nifti_bytes(image: nib.Nifti1Image) -> bytes:
    return _packed([image.to_bytes()])


def _packed(pieces: Iterable[bytes]) -> bytes:
    # ISA-L is faster, but now and then packs the same image into other bytes. Maps are runs of zeros, and noise.
    packer, buffer = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS, strategy=zlib.Z_RLE), BytesIO()
    buffer.writelines(map(packer.compress, pieces))
    buffer.write(packer.flush())
    return buffer.getvalue()


def stack_files(name: str, maps: np.ndarray, voxels: Voxels, metadata: Mapping[str, Any]) -> Files:
    """Maps of shape (volume, voxel) as one image, which is never whole in memory unpacked."""
    header = nib.Nifti1Image(np.zeros((1, 1, 1, 1), np.float32), voxels.affine).header
    header.set_data_shape((*voxels.mask.shape, len(maps)))
    header.set_xyzt_units("mm")
    header.set_data_offset(352)
    volumes = (voxels.unmask(each.astype(np.float32)).tobytes("F") for each in maps)
    content = _packed(chain([header.binaryblock, bytes(4)], volumes))
    return {name: content, names.sidecar(name): json_bytes(_stamped(metadata))}


def map_files(name: str, values: np.ndarray, voxels: Voxels, metadata: Mapping[str, Any], outside: float = 0) -> Files:
    image = nib.Nifti1Image(voxels.unmask(values.astype(np.float32), outside), voxels.affine)
    image.header.set_xyzt_units("mm")
    return {name: nifti_bytes(image), names.sidecar(name): json_bytes(_stamped(metadata))}


def array_bytes(array: np.ndarray) -> bytes:
    np.save(buffer := BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def arrays_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    np.savez(buffer := BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def posterior_bytes(tree: "xr.DataTree", metadata: Mapping[str, Any]) -> bytes:
    tree["posterior"].attrs.update(_stamped(metadata))
    with _hdf5:
        return bytes(tree.to_netcdf(engine="h5netcdf"))


@cache
def load_netcdf() -> None:
    """xarray loads what it needs for writing, and Dask if that is installed, only as it first writes."""
    import xarray as xr

    posterior_bytes(xr.DataTree.from_dict({"posterior": xr.Dataset({"x": ("draw", np.zeros(1))})}), {})


def _stamped(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {**metadata, "FormatVersion": FORMAT_VERSION}
