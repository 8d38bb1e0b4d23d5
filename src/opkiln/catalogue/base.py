"""What all kinds of file share: strict sections, field types, and errors that name a line."""

import re
import typing
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, ValidationError
from pydantic_core import ErrorDetails

from opkiln.catalogue.reader import Lines, read_yaml
from opkiln.errors import InputError, suggest

SCHEMA = 1
NAME = re.compile(r"\w[\w.+-]{0,99}")


def matching(pattern: str | re.Pattern[str], expected: str) -> AfterValidator:
    """A validator for text fields whose message says in words what is expected."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f'"{value[:100]}" is not {expected}')
        return value

    return AfterValidator(check)


def require_known_schema(version: int, where: str) -> None:
    """Refuse a file that a later opkiln wrote."""
    if version > SCHEMA:
        cause = f"schema {version} is newer than this opkiln reads (schema {SCHEMA})"
        raise InputError(cause, where=where, mend="upgrade opkiln")


def _inner_path(value: str) -> str:
    if ".." in PurePosixPath(value).parts:
        raise ValueError(f'"{value}" leaves the container; write it without ".."')
    return value.strip("/")


Name = Annotated[str, matching(NAME, "a name of letters, digits and . _ + - (at most 100)")]
Sha256 = Annotated[str, AfterValidator(str.lower), matching("[0-9a-f]{64}", "a sha256 of 64 hex digits")]
Url = Annotated[str, matching(r"https?://\S+", "an http or https address")]
InnerPath = Annotated[str, AfterValidator(_inner_path)]
"""A path inside a container, kept without its leading slash."""


class Section(BaseModel):
    """A mapping in a file. A field's docstring becomes its help in the JSON Schema and the reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, populate_by_name=False, defer_build=True
    )


class Document(Section):
    """A whole file. Its name is the file's, without `.yaml`."""

    format: Annotated[int, Field(alias="schema", ge=1, le=SCHEMA)]
    """The version of this file format."""
    description: str = ""
    """One line, shown by `list`."""

    _path: Path = PrivateAttr()
    _label: str = PrivateAttr()
    _lines: Lines = PrivateAttr()

    @classmethod
    def load(cls, path: Path, label: str) -> Self:
        data, lines = read_yaml(path, label)
        version = data.get("schema") if isinstance(data, dict) else None
        if isinstance(version, str) and re.fullmatch("[0-9]{1,9}", version):
            require_known_schema(int(version), f"{label}:{lines['schema',]}")
        try:
            document = cls.model_validate(data)
        except ValidationError as failure:
            # A misspelt key also leaves a required one missing; the misspelling is the cause.
            error = min(failure.errors(), key=lambda e: (e["type"] != "extra_forbidden", -len(e["loc"])))
            message, mend = _explain(cls, error)
            raise InputError(message, where=f"{label}:{_line(lines, error['loc'])}", mend=mend) from None
        document._path, document._label, document._lines = path, label, lines
        return document

    @property
    def name(self) -> str:
        return self._path.stem

    @property
    def file(self) -> Path:
        return self._path

    @property
    def root(self) -> Path:
        """The project, or the built-in catalogue, that this file belongs to."""
        return self._path.parent.parent

    def where(self, *keys: str | int) -> str:
        """`file:line` of a value, or of the nearest value around it."""
        return f"{self._label}:{_line(self._lines, keys)}"

    def content(self) -> dict[str, Any]:
        """What the file means, however it was typed: the basis of digests."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"description"})


def _line(lines: Lines, keys: tuple[str | int, ...]) -> int:
    path: tuple[str | int, ...] = ()
    for key in keys:
        if (*path, key) in lines:  # pydantic adds the names of union members, which the file lacks.
            path = (*path, key)
    return lines[path]


def _explain(model: type[BaseModel], error: ErrorDetails) -> tuple[str, str]:
    kind, keys, given = error["type"], error["loc"], error["input"]
    named = [key for key in keys if isinstance(key, str) and "[" not in key]
    subject = ".".join(named) or "the file"
    if kind == "extra_forbidden":
        known = [name for t in _types_at(model, keys[:-1]) if _is_model(t) for name in _fields(t)]
        return f'unknown key "{keys[-1]}"', suggest(str(keys[-1]), known)
    if kind == "missing":
        return f'the key "{subject}" is missing', "add `schema: 1`" if keys == ("schema",) else "add it"
    if given is None:
        return f"{subject} has no value", "give it one, or remove the key"
    if kind == "literal_error":
        literals = [t for t in _types_at(model, keys) if typing.get_origin(t) is Literal]
        options = [str(option) for literal in literals for option in typing.get_args(literal)]
        return f'{subject} cannot be "{str(given)[:100]}"', suggest(str(given), options)
    if kind in ("tuple_type", "list_type"):
        return (
            f"{subject} must be a list",
            f"write it in brackets: [{given if isinstance(given, str) else '...'}]",
        )
    if kind in ("model_type", "dict_type"):
        return f"{subject} must be a mapping", "write `key: value` lines, with a space after each colon"
    if kind == "string_type":
        return f"{subject} must be one piece of text", "write a single value, in quotes if it holds `: `"
    return f"{subject}: {error['msg'].removeprefix('Value error, ')}", "correct that value"


def _is_model(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(typing.get_args(annotation)[0])
    elif origin in (typing.Union, type(int | str)):
        for member in typing.get_args(annotation):
            yield from _alternatives(member)
    else:
        yield annotation


def _types_at(annotation: Any, keys: tuple[str | int, ...]) -> Iterator[Any]:
    """The types that the value at `keys` may have."""
    for option in _alternatives(annotation):
        arguments = typing.get_args(option)
        if not keys or typing.get_origin(option) is Literal:
            yield option
        elif _is_model(option):
            yield from _types_at(_fields(option).get(str(keys[0])), keys[1:])
        elif arguments:
            is_key = keys[1:] == ("[key]",)
            is_mapping = typing.get_origin(option) is dict
            yield from _types_at(arguments[1] if is_mapping and not is_key else arguments[0], keys[1:])
