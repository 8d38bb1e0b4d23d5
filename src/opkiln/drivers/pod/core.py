"""The demo's C++ core, compiled and run on Linux against the real wheel of the pod's TensorFlow."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from opkiln.containers.jobs import Job, Mount
from opkiln.graphs.ir.messages import TensorProto, serialize
from opkiln.graphs.ir.tensors import Array, from_array, to_array
from opkiln.proof.compare import Comparison, compare
from opkiln.proof.samples import Sample, load_samples
from opkiln.resources import DATA
from opkiln.steps.exports import Exported
from opkiln.workshop import Workshop

SOURCES = DATA / "demos/ios"
COMPILE = (
    *("g++", "-std=gnu++11", "-Wall", "-isystem", "/opt/tensorflow/include"),
    "-D_GLIBCXX_USE_CXX11_ABI=0",  # The wheel predates libstdc++'s present std::string.
)
LINK = (
    *("-L/opt/tensorflow/lib", "-l:_pywrap_tensorflow_internal.so"),
    *("-Wl,--no-as-needed", "/opt/env/lib/libpython3.6m.so", "-Wl,-rpath,/opt/tensorflow/lib:/opt/env/lib"),
)


def compile_check(shop: Workshop, container: str, to: Path) -> None:
    """Makes `to`/check, from check.cc."""
    # As one unit, since nearly all of the time goes into TensorFlow's headers.
    unit = ["-include", "Core/model.cc", "-include", "Core/classifier.cc", "check.cc"]
    mounts = [Mount(SOURCES, "/src"), Mount(to, "/out", writable=True)]
    argv = [*COMPILE, *unit, "-o", "/out/check", *LINK]
    shop.run(Job(container, argv, mounts, cwd="/src"), title="compiling the demo's core")


def write_model(model: Exported, folder: Path) -> None:
    """What Core/model.h reads, with the first sample."""
    _write_inputs(model, load_samples(model.samples)[0], folder)
    shutil.copyfile(model.graph, folder / "model.pb")
    for side in ("inputs", "outputs"):
        (folder / f"{side}.txt").write_text("".join(f"{name}\n" for name in model.names(side)), "utf-8")


def prove(shop: Workshop, container: str, check: Path, model: Exported) -> Comparison:
    """Run every sample through the core, and compare with what Python got from the same TensorFlow."""
    samples = load_samples(model.samples)
    with shop.store.workdir() as work:
        write_model(model, work / "model")
        folders = [work / str(number) for number in range(len(samples))]
        for sample, folder in zip(samples, folders, strict=True):
            _write_inputs(model, sample, folder)
        run_check(shop, container, check, work, ["model", *(folder.name for folder in folders)])
        answers = [
            {name: _read_tensor(folder / f"output{i}") for i, name in enumerate(model.names("outputs"))}
            for folder in folders
        ]
    return compare([sample.outputs for sample in samples], answers)


def run_check(shop: Workshop, container: str, check: Path, work: Path, folders: Sequence[str]) -> None:
    mounts = [Mount(check.parent, "/program"), Mount(work, "/work", writable=True)]
    shop.run(
        Job(container, [f"/program/{check.name}", *folders], mounts, cwd="/work"), title="the demo's core"
    )


def _write_inputs(model: Exported, sample: Sample, folder: Path) -> None:
    folder.mkdir(parents=True)
    for index, name in enumerate(model.names("inputs")):
        (folder / f"input{index}").write_bytes(serialize(from_array(sample.inputs[name])))


def _read_tensor(path: Path) -> Array:
    array = to_array(TensorProto.FromString(path.read_bytes()))
    return np.empty(0) if array is None else array
