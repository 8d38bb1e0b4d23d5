"""Find the files of opkiln that a function can run, by following its module's imports."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from opkiln.resources import PACKAGE


def code_of(function: object) -> set[Path]:
    """Its module, all of opkiln that this imports, and the data files that lie beside those modules."""
    found: set[Path] = set()
    pending = list(_modules(function))
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += _needs(path)
    return found


def _modules(value: object) -> Iterator[Path]:
    if isinstance(value, partial):
        for part in (value.func, *value.args, *value.keywords.values()):
            yield from _modules(part)
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield Path(inspect.getfile(value)).resolve()


@cache
def _needs(path: Path) -> list[Path]:
    if path.suffix != ".py":
        return []
    places = [PACKAGE.parent.joinpath(*name.split(".")) for name in _imports(ast.parse(path.read_bytes()))]
    files = [file for place in places for file in (place.with_suffix(".py"), place / "__init__.py")]
    if path.is_relative_to(PACKAGE):
        files += [path.with_name("__init__.py"), path.parent.with_name("__init__.py")]
        files += [other for other in path.parent.glob("[!.]*") if other.suffix != ".py"]
    return [file for file in files if file.is_relative_to(PACKAGE) and file.is_file()]


def _imports(node: ast.AST) -> Iterator[str]:
    """The dotted names that may be modules, from imports at any depth. ruff forbids relative ones."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _imports(child)
