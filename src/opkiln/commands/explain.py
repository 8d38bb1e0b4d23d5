"""The `explain` command."""

import sys
from dataclasses import asdict
from pathlib import Path

from invoke.context import Context

from opkiln.commands.support import command, print_json
from opkiln.errors import BuildError, InputError


@command(
    examples=["--file logcat.txt", "--message \"Op type not registered 'AddV2'\""],
    message="The message itself.",
    file="A log to read. Default: standard input.",
)
def explain(_: Context, message: str | None = None, file: str | None = None, json: bool = False) -> None:
    """Give the cause and mend of a message from TensorFlow, LiteRT, a loader, a linker or Bazel."""
    from opkiln.assist import explain as messages

    if file and not Path(file).is_file():
        cause = "this is not a plain file" if Path(file).exists() else "there is no such file"
        raise InputError(cause, where=file, mend="name a log, pipe it in, or use --message TEXT")
    if message:
        text = message
    elif file:
        with open(file, "rb") as log:
            text = messages.read_log(log)
    else:
        if sys.stdin.isatty():
            print("Paste the message, then press Ctrl-D.", file=sys.stderr)
        text = messages.read_log(sys.stdin.buffer)
    if not text.strip():
        raise InputError("there is no message to explain", mend="pipe one in, or use --message or --file")
    found = messages.explain(text)
    if json:
        print_json({"explanations": [asdict(explanation) for explanation in found]})
    elif found:
        print("\n\n".join(f"{e.matched}\n  cause: {e.cause}\n  mend: {e.mend}" for e in found))
    if not found:
        raise BuildError(
            "this is not a message that opkiln knows",
            mend="paste more of the log; for a model that fails to load, run `opkiln check`",
        )
