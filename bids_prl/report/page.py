"""A page under construction: its figures, its tables and its template."""

import base64
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from bids_prl import __version__
from bids_prl.derivatives.formats import Files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY = "#666666"
WIDTH = 9.0  # inches

_SCREEN_PIXELS = 1300


@dataclass(frozen=True)
class Picture:
    source: str  # a data URI
    file: str | None = None


@dataclass
class Page:
    """Figures are embedded, and also saved under figures/."""

    stem: str
    files: Files = field(default_factory=dict)

    def svg(self, name: str, content: bytes) -> Picture:
        file = f"figures/{self.stem}_{name}.svg"
        self.files[file] = content
        return Picture(_uri("svg+xml", content), file)

    def drawing(self, name: str, figure: "Figure") -> Picture:
        """Saved as PDF too, which the page links to."""
        undated = dict.fromkeys(["Date", "Creator", "Type", "Format"])
        picture = self.svg(name, _saved(figure, format="svg", metadata=undated))
        file = f"figures/{self.stem}_{name}.pdf"
        figure.set_layout_engine("none")  # already laid out
        self.files[file] = _saved(figure, format="pdf", metadata={"CreationDate": None})
        return Picture(picture.source, file)

    def photograph(self, name: str, figure: "Figure") -> Picture:
        """Saved at print resolution, and embedded smaller."""
        file = f"figures/{self.stem}_{name}.png"
        self.files[file] = _saved(figure, format="png", dpi=300, pil_kwargs={"compress_level": 2})
        image = Image.open(BytesIO(self.files[file])).convert("RGB")
        image.reduce(round(image.width / _SCREEN_PIXELS)).save(buffer := BytesIO(), "JPEG", quality=80)
        return Picture(_uri("jpeg", buffer.getvalue()), file)

    def finish(self, name: str, template: str, **content: Any) -> Files:
        return self.files | {name: render(template, version=__version__, **content)}


def render(template: str, **content: Any) -> bytes:
    return _environment().get_template(template).render(content).encode()


def raster(colours: np.ndarray) -> Picture:
    """An array of RGB values from 0 to 1, which the page stretches."""
    Image.fromarray((255 * colours[..., :3]).astype(np.uint8)).save(buffer := BytesIO(), "PNG", compress_level=3)
    return Picture(_uri("png", buffer.getvalue()))


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shown(value: Any, digits: int | None = None) -> str:
    """A value for reading. The files have every digit.

    >>> [shown(value) for value in (-10526.81, 0.04567, 3e-9, -12, True, None)]
    ['−10526.8', '0.046', '< 0.001', '−12', 'yes', '']
    """
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    digits = _digits(pd.Series([value])) if digits is None else digits
    return "< 0.001" if digits == 3 and 0 < value < 0.0005 else f"{value:z.{digits}f}".replace("-", "−")


def _shown_rows(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """Each column has one number of decimals."""
    columns = []
    for _, column in table.items():
        digits = _digits(column) if _is_numeric(column) else None
        columns.append([shown(value, digits) for value in column])
    return list(zip(*columns, strict=True))


def _digits(column: pd.Series) -> int:
    numbers = column.dropna().astype(float)
    typical = numbers.abs().median()
    most = 1 if typical >= 100 else 2 if typical >= 3 else 3
    return next((digits for digits in range(most) if (numbers == numbers.round(digits)).all()), most)


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and column.dtype != bool


def _saved(figure: "Figure", **options: Any) -> bytes:
    figure.savefig(buffer := BytesIO(), **options)
    return buffer.getvalue()


def _uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bids_prl.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"shown": shown, "shown_rows": _shown_rows}
    environment.tests["numeric"] = _is_numeric
    return environment
