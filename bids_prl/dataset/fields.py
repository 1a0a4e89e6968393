"""A field's value from the cells of its columns."""

import re
from collections.abc import Callable

import pandas as pd

from bids_prl.event_options import Column
from bids_prl.values import canonical, compile_pattern, matches

# Stops at the first row that is wrong, with the problem and that row's value.
Refuse = Callable[[pd.Series, str, pd.Series], None]
Parts = tuple[str, ...]


def field_values(field: Column, cells_of: Callable[[Column], pd.DataFrame], refuse: Refuse) -> pd.Series:
    """Canonical text, which is n/a where any part is."""
    plain = len(field.column) == 1 and not (field.pattern or field.unordered)
    if plain:
        values = cells_of(field).iloc[:, 0]
        values = values.mask(matches(values, field.missing))
    else:
        values = _parts(field, cells_of(field), refuse).map(" ".join, na_action="ignore").astype("str")
    mapped = values
    for old, new in field.map.items():
        mapped = mapped.mask(matches(values, (old,)), canonical(new))
    if field.among is None:
        return mapped
    offers = _parts(field.among, cells_of(field.among), refuse)
    found = pd.Series(list(map(_at_position, offers, mapped)), mapped.index, dtype="str")
    refuse(
        mapped.notna() & found.isna(),
        "this is no position among the stimuli shown. `map` it to 1, 2, ... or to n/a.",
        mapped,
    )
    return found


def _parts(field: Column, cells: pd.DataFrame, refuse: Refuse) -> pd.Series:
    present = cells.notna().all(axis=1)
    parts = pd.Series(list(map(tuple, cells.fillna("").to_numpy())), cells.index, dtype=object)
    text = parts.map(" ".join).astype("str")
    present &= ~matches(text, field.missing)
    if field.pattern:
        found = {cell: compile_pattern(field.pattern).search(cell) for cell in text.unique()}
        groups = {
            cell: tuple(canonical(part) or "" for part in hit.groups() if part) for cell, hit in found.items() if hit
        }
        refuse(
            present & ~text.isin(groups),
            f"it does not fit the pattern {field.pattern}. Widen that, or narrow `rows`.",
            text,
        )
        parts = text.astype(object).map(lambda cell: groups.get(cell, ()))
    return (parts.map(_sorted) if field.unordered else parts).where(present)


def _sorted(parts: Parts) -> Parts:
    words = list(parts) if len(parts) != 1 else re.findall(r"[^\W_]+", parts[0])
    return tuple(sorted(words if len(words) != 1 else words[0], key=str.casefold))


def _at_position(offer: Parts | float, position: str | float) -> str | None:
    known = isinstance(offer, tuple) and isinstance(position, str) and position.isdecimal()
    return dict(enumerate(offer, 1)).get(int(position)) if known else None  # type: ignore[arg-type]
