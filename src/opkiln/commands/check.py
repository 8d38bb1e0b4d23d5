"""`check`."""

from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln.commands.support import command, print_json, required

MODEL_HELP = {
    "model": "A frozen graph, SavedModel, checkpoint, .keras or .h5 file.",
    "tensorflow": "The app's TensorFlow, such as 1.1.0.",
    "target": "Judge by this platform's kernels, which are far fewer than the desktop wheel's.",
    "input": "A tensor that the app feeds; may be repeated. Default: inferred.",
    "output": "A tensor that the app fetches; may be repeated. Default: inferred.",
}


def tensor_names(flags: list[str] | None) -> list[str]:
    """`--input a,b` means `--input a --input b`: no tensor's name holds a comma."""
    return [name.strip() for flag in flags or () for name in flag.split(",") if name.strip()]


@command(repeated=["input", "output"], **MODEL_HELP)
def check(
    _: Context,
    model: str | None = None,
    tensorflow: str | None = None,
    target: str | None = None,
    input: list[str] | None = None,
    output: list[str] | None = None,
    json: bool = False,
) -> None:
    """Give every reason why a model will not run on a TensorFlow. Needs no project or container."""
    from opkiln.catalogue.project import Catalogue
    from opkiln.graphs.check import check_file
    from opkiln.graphs.runtime import Runtime

    path, catalogue = Path(required(model, "--model")), Catalogue(Path.cwd())
    release = catalogue.release(required(tensorflow, "--tensorflow"))
    runtime = Runtime(catalogue, release, catalogue.target(target) if target else None)
    report = check_file(path, runtime, tensor_names(input), tensor_names(output))
    if json:
        print_json(report.as_data())
    else:
        print(report.text(path))
    if not report.runs:
        raise Exit(code=1)
