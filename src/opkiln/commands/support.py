"""What every command shares: the decorator, common flags, and the forms of output."""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from invoke.exceptions import Exit
from invoke.parser.argument import Argument
from invoke.tasks import Task

from opkiln import console
from opkiln.commands.program import INTERRUPTED, PIPE_CLOSED
from opkiln.errors import InputError, explained

if TYPE_CHECKING:
    from opkiln.catalogue.project import Catalogue
    from opkiln.workshop import Workshop

T = TypeVar("T")

COMMON_HELP = {
    "recipe": "A recipe's name. Default: all of the project's own.",
    "target": "A target's name; may be repeated. Default: all of the recipe's.",
    "engine": "auto, bubblewrap, docker, or host to also run Xcode. Default: OPKILN_ENGINE, or auto.",
    "offline": "Use only the cache and OPKILN_BUNDLE.",
    "json": "Print JSON.",
}


class Command(Task[Any]):
    """A task with examples, whose flags keep their help."""

    examples: Sequence[str] = ("",)
    """Command lines, without the program's and the command's name. An empty one is the command alone."""

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """The flags, with their help on every call. Invoke takes each text out of `help` as it reads it."""
        texts: dict[str, Any] = dict(self.help)
        try:
            return super().get_arguments(ignore_unknown_help)
        finally:
            self.help = texts


def command(
    called: str | None = None,
    /,
    *,
    examples: Sequence[str] = ("",),
    repeated: Sequence[str] = (),
    **help: str,
) -> Callable[[Callable[..., None]], Task[Any]]:
    """Make a task with flags only, whose failures are printed and turned into exit statuses."""

    def decorate(body: Callable[..., None]) -> Task[Any]:
        @functools.wraps(body)
        def guarded(*args: object, **flags: object) -> None:
            try:
                with console.guarded():
                    body(*args, **flags)
            except BrokenPipeError:
                raise Exit(code=PIPE_CLOSED) from None
            except KeyboardInterrupt:
                raise Exit("interrupted", code=INTERRUPTED) from None
            except Exception as failure:
                if error := explained(failure):
                    raise Exit(console.harmless(f"error: {error}"), code=error.exit_code) from None
                raise

        flags = body.__code__.co_varnames[1 : body.__code__.co_argcount]
        texts = {flag: text for flag, text in (COMMON_HELP | help).items() if flag in flags}
        task = Command(
            guarded, name=called, positional=[], iterable=repeated, auto_shortflags=False, help=texts
        )
        task.examples = examples
        return task

    return decorate


def required(value: T | None, flag: str) -> T:
    if not value:
        raise InputError(f"{flag} is required", mend=f"give {flag} a value; --help lists the flags")
    return value


def find_project() -> Path:
    """The project that the current folder lies in. One above it is named on stderr."""
    from opkiln.catalogue.root import project_root

    root = project_root(Path.cwd())
    if root != Path.cwd():
        print(f"project: {root}", file=sys.stderr)
    return root


def from_here(path: Path) -> str:
    """A path in the project as the user would type it in the current folder."""
    return os.path.relpath(path)


def open_catalogue() -> "Catalogue":
    """The project around the current folder, for a command that needs no store or engine."""
    from opkiln.catalogue.project import Catalogue
    from opkiln.settings import switch

    return Catalogue(find_project(), confined=switch("PROJECT_FILES_ONLY"))


@contextmanager
def open_shop(
    engine: str | None = None, offline: bool = False, root: Path | None = None
) -> Iterator["Workshop"]:
    """The project at `root`, or else around the current folder, reporting on stderr."""
    from opkiln import progress
    from opkiln.settings import Settings
    from opkiln.workshop import Workshop

    settings = Settings.load(engine=engine, offline=offline)
    with Workshop.open(root or find_project(), settings, progress.for_stderr()) as shop:
        yield shop


def print_json(value: object) -> None:
    from opkiln.digests import json_text

    sys.stdout.write(json_text(value))


def print_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """Aligned columns that are never wrapped or cut, so that they read the same in a pipe."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(indent + "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())
