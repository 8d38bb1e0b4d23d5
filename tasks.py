"""opkiln's commands, and the tasks for working on opkiln itself."""

import subprocess
import sys
from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln.commands.program import main
from opkiln.commands.support import command
from opkiln.commands.usage import collection

ROOT = Path(__file__).resolve().parent


def _run(tool: str, *arguments: str) -> None:
    if status := subprocess.call([str(Path(sys.executable).with_name(tool)), *arguments], cwd=ROOT):
        raise Exit(code=status)


@command(
    examples=["", "--only tests/core"],
    full="Also run the long checks, which take hours on two cores.",
    only="A test file or folder. Default: tests.",
)
def test(_: Context, full: bool = False, only: str = "tests") -> None:
    """Run the tests."""
    # Two files at a time: most tests wait for one job, and compiles already use every core.
    parallel = ["--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]
    _run("pytest", only, *parallel, *(["--full"] if full else []))


@command()
def lint(_: Context) -> None:
    """Check style, types and the direction of imports."""
    _run("ruff", "check")
    _run("ruff", "format", "--check")
    _run("mypy")
    _run("lint-imports")


@command()
def stubs(_: Context) -> None:
    """Generate the types of TensorFlow's messages again, for mypy."""
    _run("python", "stubs/generate.py")


@command(
    examples=["--only peers"],
    repeated=["only", "model"],
    only="Run only this benchmark; may be repeated.",
    model="Give the benchmark `peers` only this model; may be repeated.",
)
def bench(_: Context, only: list[str] | None = None, model: list[str] | None = None) -> None:
    """Measure build time, library size and inference speed beside their baselines."""
    _run("python", "-m", "benchmarks", *(only or []), *(f"--model={name}" for name in model or []))


namespace = collection()
for task in (test, lint, stubs, bench):
    namespace.add_task(task)

if __name__ == "__main__":
    main(lambda: namespace, "./run")
