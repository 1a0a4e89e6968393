"""The types of options. They take what people type: one value for a list of one, and a number for its text."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from bids_prl.config.values import Condition


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _kind(value: Any) -> str:
    return "<table>" if isinstance(value, dict | Condition) else "<list>"


Label = Annotated[str, Field(pattern="^[A-Za-z0-9]+$")]
Text = Annotated[str, BeforeValidator(as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Match = Annotated[Annotated[Texts, Tag("<list>")] | Annotated[Condition, Tag("<table>")], Discriminator(_kind)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)
