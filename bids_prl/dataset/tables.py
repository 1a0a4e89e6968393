"""Text files of a dataset. Cells stay text until something asks for a number."""

import csv
import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_prl.config.values import canonical, is_number
from bids_prl.errors import DataError, MissingInputError, listed, suggestion

MAX_BYTES = 32_000_000
MAX_ROWS = 200_000

_ANNEX_POINTER = b"/annex/objects/"


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[tuple[str, ...]]  # the garbage collector passes over tuples, and would sweep lists again and again
    lines: list[int]

    def find(self, name: str) -> int | None:
        """A column's position. Case, spaces and underscores matter only between columns that differ in nothing else."""
        exact = [i for i, column in enumerate(self.header) if column == name]
        found = exact or [i for i, column in enumerate(self.header) if _bare(column) == _bare(name)]
        if len(found) > 1:
            raise DataError(f"{self.path}: {len(found)} columns are named {name}. Rename all but one.")
        return found[0] if found else None

    def column(self, name: str, cure: str = "") -> list[str]:
        position = self.find(name)
        if position is None:
            raise DataError(f"{self.path}: there is no column {name}. {suggestion(name, self.header)} {cure}".strip())
        return [row[position].strip() for row in self.rows]

    def numbers(self, name: str, cure: str = "") -> pd.Series:
        cells = pd.Series([canonical(cell) for cell in self.column(name, cure)], dtype="str")
        return to_numbers(cells, lambda row: f"{self.path}, line {self.lines[row]}, column {name}")


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    return re.sub(r"[\s_]", "", name).casefold()


def require_content(path: Path) -> Path:
    """git-annex leaves a broken link, or a short pointer, for a file that has not been fetched."""
    if path.is_file():
        with path.open("rb") as file:
            absent = file.read(len(_ANNEX_POINTER)) == _ANNEX_POINTER
    else:
        absent = path.is_symlink()
    if absent:
        raise MissingInputError(
            f"{path.name} has not been fetched. In a DataLad dataset, run: datalad get {shlex.quote(str(path))}"
        )
    return path


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    if (size := require_content(path).stat().st_size) > max_bytes:
        raise DataError(
            f"{path} has {size:,} bytes, and the limit is {max_bytes:,}. Check that it is what its name says."
        )
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: this is not valid JSON: {error}. Mend or restore the file.") from None
    if not isinstance(content, dict):
        raise DataError(f"{path}: expected a JSON object, in braces. Mend or restore the file.")
    return content


def read_table(path: Path) -> Table:
    return parse_rows(path, read_text(path), "\t", MAX_ROWS)


def parse_rows(path: Path, text: str, delimiter: str, max_rows: int) -> Table:
    reader = csv.reader(StringIO(text), delimiter=delimiter, strict=True)
    try:
        filled = list(islice(((reader.line_num, tuple(row)) for row in reader if "".join(row).strip()), max_rows + 2))
    except csv.Error as error:
        raise DataError(f"{path}, line {reader.line_num}: {error}. Look for an unmatched quotation mark.") from None
    if len(filled) > max_rows + 1:
        raise DataError(f"{path} has over {max_rows:,} rows, which is the limit. Check that it is what its name says.")
    if not filled:
        raise DataError(f"{path}: the file is empty. Restore or remove it.")
    (_, names), *body = filled
    header = [name.strip() for name in names]
    while not header[-1]:
        header.pop()
    if len(header) == 1 and re.search(r"[,; ]", header[0]):
        raise DataError(
            f"{path}: the first line has no tabs ({header[0][:60]!r}). Save the table tab-separated, header first."
        )
    for line, row in body:
        if len(row) < len(header) or "".join(row[len(header) :]).strip():
            raise DataError(
                f"{path}, line {line}: there are {len(row)} cells under {len(header)} column names "
                f"({listed(header, 4)}). Put the header first, with no title above it, and n/a in empty cells."
            )
    return Table(path, header, [row for _, row in body], [line for line, _ in body])


def to_numbers(cells: pd.Series, place: Callable[[Any], str]) -> pd.Series:
    """Canonical cells as floats. `place` says where the cell with an index label came from."""
    if len(wrong := cells[cells.notna() & ~is_number(cells)]):
        cure = "Write decimals with a point." if "," in wrong.iloc[0] else "Write a number, or n/a."
        raise DataError(f"{place(wrong.index[0])}: {wrong.iloc[0]!r} is not a number. {cure}")
    return cells.astype(np.float64)
