"""MatMul and Conv2D on OpenCL, for targets that require gpu-matmul or gpu-conv. The code is in bazel/gpu."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.catalogue.target import Target
from opkiln.drivers.slim.running import parity_step, prove
from opkiln.drivers.slim.toolchains import Runner
from opkiln.drivers.slim.workspace import LIBRARY, Extension, Workspace
from opkiln.errors import BuildError
from opkiln.resources import DATA, code
from opkiln.steps.exports import export_name
from opkiln.steps.step import Record, Step, Work

HEADER = DATA / "bazel/gpu/opkiln_gpu.h"
POCL = Runner("pocl", (), "natively, forced onto OpenCL (PoCL)")
_KERNELS = {"gpu-matmul": ("//gpu:matmul", "MatMul"), "gpu-conv": ("//gpu:conv", "Conv2D")}
_ANDROID_DRIVERS = (
    "libOpenCL.so",
    "libOpenCL-pixel.so",
    "libOpenCL-car.so",
    "libGLES_mali.so",
    "libPVROCL.so",
)
_CODE = "drivers/slim/gpu.py"
_FORCED = {"OPKILN_GPU": "force"}


def gpu_features(target: Target, jni: bool) -> tuple[Extension, ...]:
    kernels = [label for label, _ in _required(target)]
    if not kernels:
        return ()
    objects = ("//gpu:engine", "//gpu:wrap", *kernels, *(["//gpu:jni"] if jni else []))
    return (Extension("gpu", objects, exports=("OpkilnGpu*",)),)


def native_libraries(target: Target) -> tuple[str, ...]:
    """What an app's manifest must name: from Android 12, it may open no other library of the vendor's."""
    return _ANDROID_DRIVERS if _required(target) else ()


def gpu_steps(build: Build, workspace: Workspace) -> list[Step]:
    """They follow the library. PoCL is there only for x86-64, which needs no emulator."""
    if not _required(build.target):
        return []
    runner = workspace.toolchain.runner
    runners = [replace(runner, description=f"{runner.description}, without OpenCL")] if runner else []
    runners += [POCL] if runner and not runner.prefix else []
    offloaded = [op for _, op in _required(build.target)]
    interface = Step(
        "gpu",
        partial(_interface, offloaded, POCL in runners),
        inputs=lambda _: {
            "header": HEADER,
            "ops": offloaded,
            "runners": repr(runners),
            "opkiln": code(_CODE),
        },
        needs=["library"],
        publish="library" in build.recipe.artifacts or "demo" in build.recipe.artifacts,
    )
    return [
        interface,
        *(_forced_step(build, each, model) for model in build.recipe.models for each in runners),
    ]


def _required(target: Target) -> list[tuple[str, str]]:
    return [kernel for feature, kernel in _KERNELS.items() if feature in target.requires]


def _interface(offloaded: Sequence[str], on_pocl: bool, work: Work) -> Record:
    from opkiln.platforms.elf import read_facts

    declared = set(re.findall(r"\b(OpkilnGpu\w+)\(", HEADER.read_text()))
    if missing := declared - read_facts(work.results["library"].dist / LIBRARY).exports:
        raise BuildError(f"{LIBRARY} does not export {', '.join(sorted(missing))}")
    (work.dist / "include").mkdir()
    shutil.copyfile(HEADER, work.dist / "include" / HEADER.name)
    tried = "ran them on PoCL, which is a CPU, and on no GPU" if on_pocl else "did not run them"
    return {
        "checks": [f"exports the {len(declared)} functions of {HEADER.name}"],
        "notes": [f"has OpenCL kernels for {' and '.join(offloaded)}; this build {tried}"],
    }


def _forced_step(build: Build, runner: Runner, model: str) -> Step:
    plain = parity_step(build, runner, model)
    return replace(
        plain,
        name=f"{plain.name} {'on' if runner == POCL else 'without'} OpenCL",
        run=partial(_forced_parity, runner, model),
        inputs=lambda results: {**plain.inputs(results), "offload": code(_CODE)},
    )


def _forced_parity(runner: Runner, model: str, work: Work) -> Record:
    """Right numbers prove nothing about the kernels unless the library also says that they computed them."""
    library, export = work.results["library"], work.results[export_name(model)]
    parity, outcome = prove(work.shop, runner, library, export, model, _FORCED)
    on_device, on_cpu = read_counts(outcome.lines, expect_device=runner == POCL)
    record: Record = {
        "checks": [
            f"{model} on the library, run {runner.description}, matches the wheel; "
            f"{on_device} ops ran on the device and {on_cpu} on the CPU"
        ],
        "models": {model: {"parity": {f"library, run {runner.description}": parity}}},
    }
    if runner == POCL and not on_device:
        record["warnings"] = [f"{model} ran no op that this target offloads, so a GPU will not speed it up"]
    return record


def read_counts(lines: Sequence[str], *, expect_device: bool) -> tuple[int, int]:
    """The ops on the device and on the CPU, from the last lines of the demo (demos/cli/gpu.c)."""
    text = "\n".join(lines)
    counts = re.findall(r"^(?:MatMul|Conv2D): (\d+) on the device, (\d+) on the CPU$", text, re.MULTILINE)
    device = re.search(r"^(Device|No device): ", text, re.MULTILINE)
    if not counts or not device:
        problem = "did not say where its ops ran"
    elif (device[1] == "Device") != expect_device:
        problem = f"found {'no' if expect_device else 'an'} OpenCL device"
    elif not re.search(r"^Weight uploads: \d+, errors: 0$", text, re.MULTILINE):
        problem = "fell back to the CPU after an OpenCL error"
    else:
        return sum(int(count) for count, _ in counts), sum(int(count) for _, count in counts)
    raise BuildError(
        f"{LIBRARY} {problem}, so its offload is not verified",
        log=lines[-20:],
        mend="nothing was published. Build the target without -gpu, or report this with the lines above",
    )
