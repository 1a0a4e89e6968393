"""The options that each trial offered."""

import re

import pandas as pd

from bids_prl.behavior.sequences import SEPARATOR
from bids_prl.config.events import Column
from bids_prl.config.values import canonical
from bids_prl.dataset.event_rows import EventRows


def decode_offers(rows: EventRows, field: Column, choice: pd.Series) -> pd.Series:
    """The options of each answered trial, sorted and joined, and spelled as `choice` is."""
    parts = rows.parts(field)[choice.notna()]
    rows.refuse(parts.isna(), f"{field.name} does not say what was offered. Fill it in, or mark the trial as `missed`.")
    spellings = {word.casefold(): word for word in choice.dropna().unique()}

    def options(own: tuple[str, ...]) -> list[str]:
        if len(own) == 1 and own[0].casefold() not in spellings:  # one cell lists them, as "A, B" or as "AB"
            words = re.findall(r"[^\s,;|/()\[\]'\"]+", own[0])
            own = tuple(words if len(words) > 1 else re.findall(r"[^\W_]+", own[0]))
            own = tuple(own[0]) if len(own) == 1 and all(each.casefold() in spellings for each in own[0]) else own
        words = [canonical(word) or word for word in own]
        return sorted({spellings.setdefault(word.casefold(), word) for word in words})

    found = {own: options(own) for own in dict.fromkeys(parts)}
    offers = pd.Series([found[own] for own in parts], parts.index, object)
    shown = offers.map(", ".join)
    rows.refuse(
        shown.str.contains(SEPARATOR, regex=False),
        f"an option's name cannot have {SEPARATOR}. `map` it to another.",
        shown,
    )
    rows.refuse(
        pd.Series([made not in offer for made, offer in zip(choice.dropna(), offers, strict=True)], offers.index),
        "this choice is not among the options `offered`. Under [events], `choice` must be the stimulus itself: "
        "`among` turns a position into that, and `missing` marks a code for a miss.",
        choice.dropna().str.cat(shown, sep=" of "),
    )
    return offers.map(SEPARATOR.join).astype("str").reindex(choice.index)
