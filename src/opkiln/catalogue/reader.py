"""Strict YAML: every scalar stays text, every value keeps its line, and size is bounded."""

import re
from json import detect_encoding
from pathlib import Path

import yaml

from opkiln.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_ALIASES = 100
MAX_VALUES = 50_000
"""Counted with aliases expanded."""

Lines = dict[tuple[str | int, ...], int]
"""The line of each value, by its path of keys and indexes."""

_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_FLATTEN = "write it out flatter"


def read_yaml(path: Path, label: str) -> tuple[object, Lines]:
    """The file as dicts, lists, text and None. `label` is its name in messages."""
    text = decode(read_bounded(path, label, MAX_BYTES), label)
    if pasted := re.search(r"^[ -]*\xa0|^[\w -]*:\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.start()) + 1
        mend = "type plain spaces instead"
        raise InputError("this line holds a no-break space", where=f"{label}:{line}", mend=mend)
    try:
        _check_limits(text, label)
        node = yaml.compose(text, Loader=_Loader)
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, label) from None
    if node is None:
        raise InputError("the file is empty", where=f"{label}:1", mend="start it with `schema: 1`")
    converter = _Converter(label)
    return converter.convert(node, ()), converter.lines


def read_bounded(path: Path, label: str, limit: int) -> bytes:
    require_plain(path, label, limit)
    return path.read_bytes()


def require_plain(path: Path, label: str, limit: int) -> None:
    """Refuse a device, a pipe, a folder or a huge file, which would take forever or all memory to read."""
    if not path.is_file():
        raise InputError("this is not a plain file", where=label, mend="name a file")
    if path.stat().st_size > limit:
        shown = f"{limit // 2**20} MiB" if limit >= 2**20 else f"{limit // 2**10} KiB"
        mend = "check that it is the file that you mean, and keep bulk data elsewhere"
        raise InputError(f"the file is over the limit of {shown}", where=f"{label}:1", mend=mend)


def decode(data: bytes, label: str) -> str:
    """Decode text as editors save it: UTF-8, UTF-16 or UTF-32, with any line ending."""
    try:
        text = data.decode(detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"the file is not UTF-8 text (byte 0x{error.object[error.start]:02x})",
            where=f"{label}:{line}",
            mend="save it as UTF-8",
        ) from None
    if "\0" in text:
        raise InputError(
            "the file holds NUL bytes: it is binary", where=f"{label}:1", mend="save it as UTF-8"
        )
    return re.sub(r"\r\n?", "\n", text)


def _check_limits(text: str, label: str) -> None:
    """Refuse deep nesting and many aliases, by the events alone, before anything recursive sees them."""
    depth = aliases = 0
    for event in yaml.parse(text, Loader=_Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            limit = f"{MAX_DEPTH} levels of nesting" if depth > MAX_DEPTH else f"{MAX_ALIASES} aliases"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(f"over the limit of {limit}", where=f"{label}:{line}", mend=_FLATTEN)


def _syntax_error(error: yaml.YAMLError, text: str, label: str) -> InputError:
    mark = getattr(error, "problem_mark", None)
    lines = text.split("\n")
    number = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    number = min(number, len(lines) - 1)
    where = f"{label}:{number + 1}"
    if re.match(r" *\t", lines[number]) or (mark and lines[number][mark.column : mark.column + 1] == "\t"):
        return InputError("YAML does not allow a tab here", where=where, mend="indent with spaces, not tabs")
    if lines[number].startswith("```"):
        return InputError("this is a Markdown fence", where=where, mend="keep only the lines between the two")
    if "nesting depth" in str(error):  # libyaml looks ahead, and may meet its own limit before ours.
        return InputError(f"over the limit of {MAX_DEPTH} levels of nesting", where=where, mend=_FLATTEN)
    parts = [getattr(error, name, None) for name in ("context", "problem", "reason")]
    return InputError(
        "not valid YAML: " + ", ".join(part for part in parts if part),
        where=where,
        mend="check the indentation, brackets and quotes here and just above; quote text that holds `: `",
    )


class _Converter:
    def __init__(self, label: str) -> None:
        self.lines: Lines = {}
        self._label = label
        self._count = 0

    def convert(self, node: yaml.Node, path: tuple[str | int, ...]) -> object:
        self.lines.setdefault(path, node.start_mark.line + 1)
        self._count += 1
        if self._count > MAX_VALUES or len(path) > MAX_DEPTH:
            limits = f"{MAX_VALUES} values or {MAX_DEPTH} levels"
            raise self._error(node, f"over the limit of {limits}, with aliases expanded", "use fewer aliases")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self._error(
                node, f"the tag {node.tag} is not supported", "write the value out, or quote it"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, path: tuple[str | int, ...]) -> dict[str, object]:
        result: dict[str, object] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text", "quote it; there is no Jinja inside YAML")
            if key.tag.endswith(":merge"):
                raise self._error(key, "merge keys (<<) are not supported", "write the keys out")
            here = (*path, key.value)
            if key.value in result:
                cause = f'duplicate key "{key.value}", first given on line {self.lines[here]}'
                raise self._error(key, cause, "keep one of them")
            self.lines[here] = key.start_mark.line + 1
            result[key.value] = self.convert(value, here)
        return result

    def _error(self, node: yaml.Node, message: str, mend: str) -> InputError:
        return InputError(message, where=f"{self._label}:{node.start_mark.line + 1}", mend=mend)
