"""A field's value from the cells of its columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from bids_prl.config.events import Column
from bids_prl.config.values import canonical, matches, search
from bids_prl.errors import UsageError, listed

Parts = tuple[str, ...]


@dataclass(frozen=True)
class FieldReader:
    source: str  # for messages
    cells_of: Callable[[Column], pd.DataFrame]
    refuse: Callable[[pd.Series, str, pd.Series], None]  # stops at the first wrong row, with the problem and its value
    sees_all: bool = True  # otherwise a key of `map` may be meant for someone else's values

    def values(self, field: Column) -> pd.Series:
        """Canonical text, which is n/a where any part is."""
        if len(field.column) == 1 and not (field.pattern or field.unordered or field.map):
            values = self.cells_of(field).iloc[:, 0]
            values = values.mask(matches(values, field.missing))
        else:
            values = self._mapped(field, self._parts(field)).map(" ".join, na_action="ignore").astype("str")
        if field.among is None:
            return values
        offers = self._mapped(field.among, self._parts(field.among))
        found = pd.Series(list(map(_at_position, offers, values)), values.index, dtype="str")
        self.refuse(
            values.notna() & found.isna(),
            "this is no position among the stimuli shown. `map` it to 1, 2, ... or to n/a.",
            values,
        )
        return found

    def known_parts(self, field: Column) -> pd.Series:
        """Tuples, in which a column that is n/a is simply absent."""
        return self._mapped(field, self._parts(field, whole=False))

    def _parts(self, field: Column, whole: bool = True) -> pd.Series:
        """Tuples, which are empty for n/a."""
        cells = self.cells_of(field)
        if not whole:
            cells = cells.apply(lambda column: column.mask(matches(column, field.missing)))
        known = (tuple(filter(None, row)) for row in cells.fillna("").to_numpy())
        parts = pd.Series(list(known), cells.index, dtype=object)
        text = parts.map(" ".join).astype("str")
        present = (cells.notna().all if whole else cells.notna().any)(axis=1) & ~matches(text, field.missing)
        if field.pattern:
            found = {cell: search(field.pattern, cell) for cell in text[present].unique()}
            groups = {
                cell: tuple(canonical(part) or "" for part in hit.groups() if part)
                for cell, hit in found.items()
                if hit
            }
            self.refuse(
                present & ~text.isin(groups),
                f"it does not fit the pattern {field.pattern}. Widen that, or narrow `rows`.",
                text,
            )
            parts = text.astype(object).map(lambda cell: groups.get(cell, ()))
        each = (_sorted(own) if field.unordered else own for own in parts)
        return pd.Series([own if known else () for own, known in zip(each, present, strict=True)], cells.index, object)

    def _mapped(self, field: Column, parts: pd.Series) -> pd.Series:
        """A key stands for a whole value or, failing that, for any of its parts. The result is None for n/a."""
        keys = {spelling: key for key in field.map for spelling in _spellings(key, field.unordered)}
        used = set()

        def replacement(text: str) -> str | None:
            if (key := keys.get(text.casefold())) is None:
                return text
            used.add(key)
            return canonical(field.map[key])

        def mapped(own: Parts) -> Parts | None:
            whole = " ".join(own)
            new = [replacement(text) for text in ([whole] if whole.casefold() in keys else own)]
            known = tuple(text for text in new if text is not None)
            if not known or len(known) < len(new):
                return None
            return _sorted(known) if field.unordered and len(known) > 1 else known

        results = {own: mapped(own) for own in set(parts)}
        if self.sees_all and (unused := [key for key in field.map if key not in used]):
            raise UsageError(
                f"{self.source}: the `map` of {field.name} has the key {unused[0]!r}, which matches none of "
                f"{listed(sorted(' '.join(own) or 'n/a' for own in results), 20)}. Correct the key, or remove it."
            )
        return pd.Series([results[own] for own in parts], parts.index, object)


def _spellings(key: str, unordered: bool) -> set[str]:
    whole = canonical(key) or ""
    words = tuple(canonical(word) or word for word in whole.split())
    forms = [(whole,), words, *([_sorted(words), _sorted((whole,))] if unordered and whole else [])]
    return {" ".join(form).casefold() for form in forms}


def _sorted(parts: Parts) -> Parts:
    words = list(parts) if len(parts) != 1 else re.findall(r"[^\W_]+", parts[0])
    return tuple(sorted(words if len(words) != 1 else words[0], key=str.casefold))


def _at_position(offer: Parts | None, position: str | float) -> str | None:
    if offer is None or not (isinstance(position, str) and position.isdecimal()):
        return None
    return dict(enumerate(offer, 1)).get(int(position))
