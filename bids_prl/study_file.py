"""Finding and reading study descriptions, and explaining what is wrong with one."""

import tomllib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from bids_prl.errors import MissingInputError, UsageError, suggestion
from bids_prl.study import Study


def shipped_descriptions() -> dict[str, Path]:
    folder = Path(str(files("bids_prl.descriptions")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_study(file_or_name: str | Path | None) -> Study:
    if file_or_name is None:
        return Study()
    shipped, path = shipped_descriptions(), Path(file_or_name)
    if not path.is_file() and str(file_or_name) in shipped:
        path = shipped[str(file_or_name)]
    elif not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise MissingInputError(f"{path}: there is no such file. Check the path given to --config.")
        raise UsageError(f"--config {path} is neither a file nor a shipped study. {suggestion(path.name, shipped)}")
    try:
        return Study.model_validate(_read(path))
    except ValidationError as error:
        raise UsageError(f"{path}: " + " ".join(dict.fromkeys(map(_explain, error.errors())))) from None


def sections(model: type[BaseModel] = Study) -> Iterator[type[BaseModel]]:
    """A model and all the models inside it."""
    yield model
    for field in model.model_fields.values():
        for inner in _models_in(field.annotation):
            yield from sections(inner)


def _read(path: Path) -> dict[str, Any]:
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f'{path}: this is not valid TOML: {error}. Text needs straight quotes: key = "text".'
        ) from None
    if "extends" not in content:
        return content
    shipped, name = shipped_descriptions(), str(content["extends"])
    if name not in shipped:
        raise UsageError(f"{path}: there is no shipped study {name} to extend. {suggestion(name, shipped)}")
    base = _read(shipped[name])
    return base | {
        key: base[key] | value if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in content.items()
    }


def _explain(problem: Mapping[str, Any]) -> str:
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    place = ".".join(keys)
    if problem["type"] != "extra_forbidden":
        given = "" if isinstance(problem["input"], dict) else f" (it is {problem['input']!r})"
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}{given}."
    for name, field in Study.model_fields.items():
        if len(keys) <= 2 and any(keys[-1] in section.model_fields for section in _models_in(field.annotation)):
            return f"{place} is not an option. {keys[-1]} belongs under [{name}]."
    if len(keys) > 1 and keys[-1] in Study.model_fields:
        return f"{place} is not an option. {keys[-1]} belongs at the top, before any section."
    model: type[BaseModel] = Study
    for key in keys[:-1]:
        if key in model.model_fields:
            model = next(_models_in(model.model_fields[key].annotation), model)
    return f"{place} is not an option. {suggestion(keys[-1], model.model_fields)}"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
