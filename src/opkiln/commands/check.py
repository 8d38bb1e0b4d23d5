"""The `check` command."""

import shlex
from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln.commands.support import command, open_catalogue, open_shop, print_json, required

MODEL_KINDS = "A frozen graph, SavedModel, checkpoint, .keras or .h5 file"
MODEL_HELP = {
    "model": f"{MODEL_KINDS}. Required.",
    "tensorflow": "The app's TensorFlow, such as 1.1.0. Required for graphdef.",
    "producer": "The TensorFlow that made the model. Default: inferred.",
    "target": "Judge by this platform's kernels, which are far fewer than the desktop wheel's.",
    "signature": "A SavedModel's signature; may be repeated. Default: the one that it serves.",
    "input": "A tensor that the app feeds; may be repeated. Default: inferred.",
    "output": "A tensor that the app fetches; may be repeated. Default: inferred.",
}


def tensor_names(flags: list[str] | None) -> list[str]:
    """The names in a repeated flag, split at commas too: no tensor's name holds one."""
    return [name.strip() for flag in flags or () for name in flag.split(",") if name.strip()]


@command(
    examples=[
        "--model retrained.pb --tensorflow 1.1.0 --target ios-arm64",
        "--model model.keras --tensorflow 1.13.1 --allow-fixable",
        "--model saved_model --library dist/app/android-universal",
    ],
    repeated=["input", "output", "signature"],
    **MODEL_HELP
    | {
        "model": f"{MODEL_KINDS}, or a .tflite file, whose Flex ops are judged. Required.",
        "tensorflow": "The app's TensorFlow, such as 1.1.0. Required, but for --library or a .tflite file.",
    },
    library="In place of --tensorflow, judge by the library published in this folder: dist/RECIPE/TARGET.",
    allow_fixable="Exit 0 also if export can mend the model. Makes a Keras file's graph in a container.",
)
def check(
    _: Context,
    model: str | None = None,
    tensorflow: str | None = None,
    target: str | None = None,
    input: list[str] | None = None,
    output: list[str] | None = None,
    json: bool = False,
    signature: list[str] | None = None,
    library: str | None = None,
    allow_fixable: bool = False,
) -> None:
    """Give every reason why a model will not run on a TensorFlow, or on a library that has shipped."""
    from opkiln.drivers.flex.model import is_tflite
    from opkiln.graphs.check import check_file
    from opkiln.graphs.support.runtime import Runtime

    path = Path(required(model, "--model"))
    inputs, outputs, signatures = tensor_names(input), tensor_names(output), tensor_names(signature)
    if library:
        from opkiln.pipeline.updates import PublishedLibrary, check_on_library

        with open_shop() as shop:
            shipped = PublishedLibrary.open(shop, Path(library), tensorflow, target)
            report = check_on_library(shipped, path, inputs, outputs, signatures)
        version = shipped.runtime.pinned.name
        target = shipped.target
    elif is_tflite(path):
        from opkiln.pipeline.tflite import check_tflite

        version, report = "", check_tflite(open_catalogue(), path, tensorflow)
    elif allow_fixable:
        from opkiln.assist.checking import check_to_the_ops

        version = required(tensorflow, "--tensorflow")
        with open_shop() as shop:
            runtime = Runtime.named(shop.catalogue, version, target)
            report = check_to_the_ops(shop, path, runtime, inputs, outputs, signatures)
    else:
        version = required(tensorflow, "--tensorflow")
        runtime = Runtime.named(open_catalogue(), version, target)
        report = check_file(path, runtime, inputs, outputs, signatures)
    if json:
        print_json(report.as_data())
    else:
        print(report.text(path))
        if report.fixable:
            flags = [("--model", str(path)), ("--tensorflow", version), ("--target", target)]
            flags += [("--signature", name) for name in signatures]
            flags += [*(("--input", name) for name in inputs), *(("--output", name) for name in outputs)]
            words = [word for flag, value in flags if value for word in (flag, value)]
            print("next:", shlex.join(["opkiln", "export", *words, "--to", f"exported-{version}.pb"]))
    if not report.runs and not (allow_fixable and report.fixable):
        raise Exit(code=1)
