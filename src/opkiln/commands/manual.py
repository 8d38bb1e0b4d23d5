"""What is said of each command and flag: the same in `--help` and in the reference page."""

import inspect
from dataclasses import dataclass
from typing import Any

from invoke.collection import Collection
from invoke.parser.argument import Argument
from invoke.tasks import Task

from opkiln.commands.support import COMMON_HELP, Command

OWN_FLAGS = [
    ("--help [COMMAND]", "List the commands, or one command's flags and examples."),
    ("--version", "Print opkiln's version."),
    ("--print-completion-script SHELL", "Print the script that completes flags in bash, zsh or fish."),
]
_SHARED = [
    ("--engine NAME", COMMON_HELP["engine"]),
    ("--offline", COMMON_HELP["offline"]),
    ("--json", COMMON_HELP["json"]),
]
"""Flags of many commands, which the reference describes once."""
_VALUES = {
    "FILE": ("apk", "file", "junit", "keystore", "samples"),
    "MODEL": ("model",),
    "PATH": ("to",),
    "FOLDER": ("library",),
    "VERSION": ("producer", "tensorflow"),
    "TENSOR": ("input", "output"),
    "ADDRESS": ("device",),
    "COMMAND": ("run",),
    "NUMBER": ("tolerance",),
    "REVISION": ("since",),
    "SECONDS": ("timeout",),
    "SIZE": ("max-size",),
    "TEXT": ("message",),
}
"""What stands for a flag's value, where that is not NAME."""


@dataclass(frozen=True)
class Page:
    summary: str
    flags: list[tuple[str, str]]
    """Each as it is typed, and its meaning."""
    examples: list[str]


def page_of(name: str, task: Task[Any], binary: str = "opkiln") -> Page:
    examples = task.examples if isinstance(task, Command) else [""]
    return Page(
        summary=" ".join((inspect.getdoc(task) or "").split()),
        flags=[(_as_typed(argument), argument.help or "") for argument in task.get_arguments()],
        examples=[f"{binary} {name} {example}".rstrip() for example in examples],
    )


def commands_in_markdown(tasks: Collection) -> str:
    """The reference page's sections on commands."""
    names = sorted(tasks.tasks)
    lines = ["## Commands", "", ", ".join(f"[`{name}`](#opkiln-{name})" for name in names), ""]
    lines += _table([*OWN_FLAGS, *_SHARED])
    for name in names:
        page = page_of(name, tasks[name])
        lines += ["", f"### opkiln {name}", "", page.summary, "", "```sh", *page.examples, "```"]
        if own := [flag for flag in page.flags if flag not in _SHARED]:
            lines += ["", *_table(own)]
        if shared := [f"`{flag}`" for flag, meaning in page.flags if (flag, meaning) in _SHARED]:
            lines += ["", f"[Shared flags](#commands): {', '.join(shared)}."]
    return "\n".join(lines) + "\n"


def _as_typed(argument: Argument) -> str:
    flag = argument.names[0]
    if not argument.takes_value:
        return f"--{flag}"
    return f"--{flag} " + next((value for value, flags in _VALUES.items() if flag in flags), "NAME")


def _table(flags: list[tuple[str, str]]) -> list[str]:
    return ["| flag | meaning |", "|---|---|", *(f"| `{flag}` | {meaning} |" for flag, meaning in flags)]
