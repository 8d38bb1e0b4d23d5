"""Jinja for the files that Bazel reads. An undefined name is an error, and text stays text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import jinja2

from opkiln.resources import DATA

TEMPLATES = (DATA / "WORKSPACE.tmpl", *sorted(DATA.glob("bazel/*.tmpl")))
_ESCAPES = {"\\": "\\\\", '"': '\\"'} | {chr(code): f"\\{code:03o}" for code in (*range(32), 127)}


@dataclass(frozen=True)
class Repository:
    """One rule in a WORKSPACE file."""

    rule: str
    name: str
    attributes: Mapping[str, object] = field(default_factory=dict)


def starlark(value: object, depth: int = 0) -> str:
    """A Starlark literal, laid out for a line that is indented `depth` times."""
    if isinstance(value, str):
        return '"' + value.translate(str.maketrans(_ESCAPES)) + '"'
    if value is None or isinstance(value, int):
        return repr(value)
    if isinstance(value, Mapping):
        brackets, items = "{}", [f"{starlark(k)}: {starlark(v, depth + 1)}" for k, v in value.items()]
    elif isinstance(value, list | tuple):
        brackets, items = "[]", [starlark(item, depth + 1) for item in value]
    elif isinstance(value, jinja2.Undefined):
        return str(value)  # Raises Jinja's own error, which names the variable.
    else:
        raise TypeError(f"Starlark has no literal for {type(value).__name__}")
    if len(items) < 2 and "\n" not in "".join(items):
        return "".join(items).join(brackets)
    lines = "".join(f"{'    ' * (depth + 1)}{item},\n" for item in items)
    return f"\n{lines}{'    ' * depth}".join(brackets)


def render(template: str, **values: object) -> str:
    """`template` is a path from the top of opkiln's data, such as bazel/bazelrc.tmpl."""
    return _environment().get_template(template).render(values)


def render_workspace(repositories: Sequence[Repository], base: str | None = None) -> str:
    """A whole WORKSPACE, or `base`, a source tree's own, with `repositories` added."""
    return render("WORKSPACE.tmpl", repositories=repositories, base=base and base.rstrip("\n"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(DATA),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["starlark"] = starlark
    return environment
