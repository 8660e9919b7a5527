"""`train`'s options as TOML: read from `--config`, and written out to edit and keep."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import TypeAdapter, ValidationError

from askance.errors import AskanceError
from askance.features.schema import Field, Role
from askance.model.pipeline import Pipeline
from askance.tables.options import ReadOptions
from askance.training.options import TrainOptions

# The options of `ReadOptions` stand beside the others, as on the command line.
_READ = {field.name: field.type for field in fields(ReadOptions)}
_TYPES = {field.name: field.type for field in fields(TrainOptions) if field.name != "read"} | _READ
_COLUMNS: dict[str, Role] = {"entity": "entity", "categorical": "category", "numeric": "number"}
_ROLES = {*_COLUMNS, "id", "time", "amount", "currency", "label", "ignore"}


def options_from(config: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> TrainOptions:
    """Each option that is `given` replaces the file's, as does each role given to a column."""
    options = _read(Path(config)) if config else {}
    named = {column for name in _ROLES for column in _listed(given.get(name))}
    for name in options.keys() & _ROLES:
        kept = [column for column in _listed(options[name]) if column not in named]
        options[name] = kept if isinstance(options[name], list) else next(iter(kept), None)
    if given.get("history") is False:
        options.update(id=None, entity=())
    options |= given
    read = {name: options.pop(name) for name in _READ if name in options}
    read |= _changed(options.pop("read", None) or ReadOptions(), ReadOptions())
    return TrainOptions(**options, read=ReadOptions(**read))


def as_toml(options: TrainOptions) -> str:
    """Those that are not the default. Frames are left out, and URLs, which may hold a password."""
    changed = _changed(options, TrainOptions()) | _changed(options.read, ReadOptions())
    return tomlkit.dumps(
        {
            name: value
            for name, given in changed.items()
            if name != "read" and (value := _plain(given)) is not None
        }
    )


def inferred_toml(model: Pipeline) -> str:
    """The options that made a model, and as options too, all that `train` inferred."""
    schema, options = model.schema, tomllib.loads(model.provenance.options)
    options.pop("until", None)  # or every later model would stop at that date too
    named: dict[str, Any] = {"id": "+".join(schema.id_columns), "timezone": schema.timezone}
    single: tuple[Role, ...] = ("time", "amount", "currency")
    named |= {role: _joined(field) for role in single for field in schema.having(role)}
    named |= {name: list(map(_joined, schema.having(role))) for name, role in _COLUMNS.items()}
    ignored = [told for told in model.provenance.roles if told.role == "ignored"]
    for field in schema.fields:
        if (spelling := field.spelling) and len(spelling.date_orders) == 1:
            named["date_order"] = spelling.date_orders[0]
        if field.role == "amount" and spelling and spelling.decimal == ",":
            named["decimal"] = spelling.decimal
    document = tomlkit.document()
    document.add(tomlkit.comment("For `askance train --config`. Options given beside it overrule."))
    document.update({name: value for name, value in (options | named).items() if value != []})
    if not schema.id_columns:
        del document["id"]
    document["ignore"] = columns = tomlkit.array()
    for told in ignored:
        columns.add_line(told.column, comment=" ".join(told.why.split()))
    columns.add_line(indent="")
    return tomlkit.dumps(document)


def _listed(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _joined(field: Field) -> str:
    """A sign column's own words cannot be given as an option, so that one is inferred again."""
    learned = field.spelling and field.spelling.sides
    return f"{field.name}+{field.qualifier}" if field.qualifier and not learned else field.name


def _read(path: Path) -> dict[str, Any]:
    try:
        tree = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise AskanceError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise AskanceError(f"{path} is not valid TOML: {error}") from None
    options = {}
    for key, value in tree.items():
        name = "settings" if key == "set" else key.replace("-", "_")
        if name not in _TYPES:
            (nearest,) = get_close_matches(name, _TYPES, 1, 0)
            raise AskanceError(
                f"{path}: '{key}' is not an option of train; the nearest is {nearest}"
            )
        if not _fits(value, _TYPES[name]) and not _fits([value], _TYPES[name]):
            raise AskanceError(f"{path}: '{key}' has a value of the wrong type")
        options[name] = value
    return options


def _fits(value: object, kind: Any) -> bool:
    if "PathLike" in str(kind):  # a path, or several
        kind = str | list[str]
    try:
        checked = TypeAdapter(kind).validate_python(value)
    except ValidationError:
        return False
    return bool(_plain(checked) == value)  # and not merely convertible, as "3" is


def _changed(options: Any, defaults: Any) -> dict[str, Any]:
    values = {field.name: getattr(options, field.name) for field in fields(options)}
    return {
        name: value
        for name, value in values.items()
        if type(value) is not type(default := getattr(defaults, name)) or value != default
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return None if None in (items := list(map(_plain, value))) else items
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, str) and "://" in value:
        return None
    return value if isinstance(value, str | int | float) else None
