"""NIfTI files, streamed a volume at a time."""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from gzip import BadGzipFile
from pathlib import Path
from typing import Any
from zlib import error as ZlibError

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from bids_prl.errors import DataError
from bids_prl.glm.voxels import Voxels

MAX_VOXELS = 64_000_000
MAX_VOLUMES = 30_000

_BEST_COMPRESSION = 1032  # of deflate
_DAMAGE: tuple[Any, ...] = (ImageFileError, HeaderDataError, EOFError, BadGzipFile, isal_zlib.error, ZlibError)


class Image:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            image = nib.load(path)
        assert isinstance(image, nib.Nifti1Image)
        self._header = image.header
        assert isinstance(image.dataobj, nib.arrayproxy.ArrayProxy)
        self._stored = image.dataobj
        self.shape, self.affine = image.shape[:3], image.affine
        self.count = math.prod(image.shape[3:])
        voxels = math.prod(self.shape)
        if len(self.shape) < 3 or self._stored.dtype.kind not in "iuf" or not np.linalg.det(self.affine):
            raise DataError(f"{path}: this is not a volume of real numbers with a place in space. Check what made it.")
        if not (0 < voxels <= MAX_VOXELS and 0 < self.count <= MAX_VOLUMES):
            raise DataError(
                f"{path}: the header gives the shape {image.shape}, and the limits are {MAX_VOXELS:,} voxels and "
                f"{MAX_VOLUMES:,} volumes. If the file is sound, use an output space of lower resolution."
            )
        needed = voxels * self.count * self._stored.dtype.itemsize
        if needed > path.stat().st_size * (_BEST_COMPRESSION if path.suffix == ".gz" else 1):
            raise DataError(f"{path}: the image is damaged (too short for its shape, {image.shape}). Copy it again.")

    @property
    def repetition_time(self) -> float | None:
        """From the header, if that gives a unit of time."""
        per_second = {"sec": 1, "msec": 1000}.get(self._header.get_xyzt_units()[1])
        return per_second and round(float(self._header["pixdim"][4]) / per_second, 6)

    @property
    def grid(self) -> Voxels:
        return Voxels(np.ones(self.shape, bool), self.affine)

    def volumes(self, first: int = 0) -> Iterator[np.ndarray]:
        stored = self._stored
        size = int(np.prod(self.shape)) * stored.dtype.itemsize
        with self._reading(), igzip.open(self.path) if self.path.suffix == ".gz" else self.path.open("rb") as file:
            file.seek(stored.offset + first * size)
            for index in range(first, self.count):
                if len(content := file.read(size)) < size:
                    raise EOFError(f"it ends within volume {index + 1} of {self.count}")
                if index == self.count - 1:
                    file.read(1)  # reaching the end verifies the checksum
                volume = np.frombuffer(content, stored.dtype).reshape(self.shape, order="F")
                if (stored.slope, stored.inter) != (1, 0):
                    volume = volume * np.float32(stored.slope) + np.float32(stored.inter)
                yield volume

    def checksum(self) -> int:
        """Of the whole content. A gzip file that was packed in one piece ends in it, and need not be read."""
        stored = self._stored
        size = stored.offset + math.prod(self.shape) * self.count * stored.dtype.itemsize
        with self.path.open("rb") as file:
            file.seek(-8, os.SEEK_END)
            checksum, length = struct.unpack("<II", file.read())
            if self.path.suffix == ".gz" and length == size % 2**32:
                return checksum
            file.seek(0)
            return reduce(lambda value, piece: isal_zlib.crc32(piece, value), iter(partial(file.read, 2**22), b""), 0)

    def first_volume(self) -> np.ndarray:
        return next(self.volumes())

    def require_grid(self, voxels: Voxels, source: Path) -> None:
        if not voxels.on_grid(self.shape, self.affine):
            raise DataError(
                f"{self.path} is not on the grid of {source}: their shapes ({self.shape}, {voxels.mask.shape}) or "
                "affines differ. Use one space and resolution throughout, as in --space MNI152NLin2009cAsym:res-2."
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise DataError(
                f"{self.path}: the image is damaged ({error}). Copy it again, or rerun what made it."
            ) from None


def read_mask(path: Path) -> Voxels:
    image = Image(path)
    voxels = Voxels(image.first_volume() > 0, image.affine)
    if not len(voxels):
        raise DataError(f"{path}: the mask is empty. Check fMRIPrep's report, and exclude the run if it failed.")
    return voxels
