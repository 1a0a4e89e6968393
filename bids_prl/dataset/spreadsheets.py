"""A table of trials as PsychoPy, jsPsych, R or Excel saves it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bids_prl.dataset.tables import Table, parse_rows, read_text
from bids_prl.errors import DataError

MAX_BYTES = 500_000_000
MAX_ROWS = 3_000_000

_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
_DECIMAL_COMMA = re.compile(r"\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")
_NOTHING = ("null", "undefined")  # as JavaScript writes a missing value


def spreadsheets_at(path: Path) -> list[Path]:
    """The file itself or, in a folder that is no BIDS dataset, its tables."""
    if path.is_file():
        return [path]
    if not path.is_dir() or any(path.glob("dataset_description.json")) or any(path.glob("sub-*/")):
        return []
    return sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in _SUFFIXES)


def read_spreadsheet(path: Path) -> Table:
    if path.suffix.lower() in (".xls", ".xlsx", ".ods", ".sav", ".mat", ".rds"):
        raise DataError(f"{path}: this is not a text table. Save it as CSV in UTF-8, and give that.")
    text = read_text(path, MAX_BYTES)
    header = text.lstrip().partition("\n")[0]
    delimiter = max("\t;,", key=header.count)
    if sum(bool(name.strip()) for name in header.split(delimiter)) < 2:
        raise DataError(
            f"{path}: the first line ({header[:60]!r}) is not a row of column names. Remove any title above them, and "
            "separate the columns by commas, semicolons or tabs."
        )
    table = parse_rows(path, text, delimiter, MAX_ROWS)
    columns = zip(*(row[: len(table.header)] for row in table.rows), strict=True)
    return replace(table, rows=list(zip(*(_plain(column, delimiter) for column in columns), strict=True)))


def _plain(column: Sequence[str], delimiter: str) -> Sequence[str]:
    """With points for decimal commas. Unless semicolons show the custom, 1,234 could be either, and stays as it is."""
    distinct = set(column)
    commas = [cell for cell in distinct if "," in cell]
    decimal = all(map(_DECIMAL_COMMA.fullmatch, commas)) and (
        delimiter == ";" or not all(map(_THOUSANDS.fullmatch, commas))
    )
    changes = {cell: cell.replace(",", ".") for cell in commas if decimal}
    changes |= dict.fromkeys(distinct.intersection(_NOTHING), "n/a")
    return [changes.get(cell, cell) for cell in column] if changes else column
