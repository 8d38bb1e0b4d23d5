"""The `opkiln` program and its Collection."""

import importlib
import pkgutil
import signal
import sys

from invoke.collection import Collection
from invoke.exceptions import Exit, ParseError
from invoke.program import Program
from invoke.tasks import Task

from opkiln import __version__, commands
from opkiln.errors import InputError, suggest

_OWN_FLAGS = ("help", "list", "version", "complete", "print-completion-script")


def collection() -> Collection:
    """A new Collection of all commands, to which a user's tasks.py can add its own."""
    tasks = Collection()
    for module in pkgutil.iter_modules(commands.__path__):
        for value in vars(importlib.import_module(f"{commands.__name__}.{module.name}")).values():
            if isinstance(value, Task):
                tasks.add_task(value)
    return tasks


class _Program(Program):
    """Invoke's program, with exit status 2 for bad usage and without its flags for shell commands."""

    def parse_core(self, argv: list[str] | None) -> None:
        try:
            super().parse_core(argv)
        except ParseError as error:
            raise _usage(InputError(str(error))) from None
        sys.dont_write_bytecode = False

    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            raise _usage(self._explain(error)) from None
        for flag, argument in self.args.items():
            if argument.got_value and argument.name not in _OWN_FLAGS:
                raise _usage(InputError(f"there is no flag --{flag}", mend="--help lists the flags"))

    def print_help(self) -> None:
        print(f"Usage: {self.binary} COMMAND [--flag VALUE]...\n\nCommands:\n")
        names = sorted(self.collection.tasks)
        self.print_columns([(name, (self.collection[name].__doc__ or "").split("\n")[0]) for name in names])
        print(f"{self.binary} COMMAND --help lists a command's flags.")
        print("Also: --version, and --print-completion-script bash|zsh|fish.")

    def _explain(self, error: ParseError) -> InputError:
        if not str(error).startswith("No idea what "):
            return InputError(str(error), mend="--help lists the flags")
        word = str(error).removeprefix("No idea what ").removesuffix(" is!")[1:-1]
        task = getattr(error.context, "name", None)
        if task is None:
            return InputError(f'there is no command "{word}"', mend=suggest(word, self.collection.tasks))
        flags = [f"--{argument.name}" for argument in self.collection[task].get_arguments()]
        return InputError(f'{task} does not take "{word}"', mend=suggest(word.split("=")[0], flags))


def _usage(error: InputError) -> Exit:
    return Exit(f"error: {error}", code=error.exit_code)


def main(tasks: Collection | None = None, binary: str = "opkiln") -> None:
    # A CI runner cancels with SIGTERM; clean up as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _Program(__version__, tasks or collection(), "opkiln", binary, binary_names=[binary]).run()
