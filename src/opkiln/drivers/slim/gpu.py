"""Networks on OpenCL, for targets that require gpu-matmul or gpu-conv. The code is in bazel/gpu."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.catalogue.target import Target
from opkiln.drivers.slim.packed import prove_packed
from opkiln.errors import BuildError
from opkiln.export.packed import panel_of
from opkiln.library.headers import declared_in, publish_header
from opkiln.platforms.base import LIBRARY, Extension, Launcher, Toolchain
from opkiln.platforms.elf import read_facts
from opkiln.platforms.gpu_use import copies_per_run, gpu_use
from opkiln.platforms.running import LibraryRunner
from opkiln.resources import DATA
from opkiln.steps.exported import Exported, export_name
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work

HEADER = DATA / "bazel/gpu/opkiln_gpu.h"
POCL = Launcher("pocl", (), "natively, forced onto OpenCL (PoCL)", is_native=True)
_FORCED = {"OPKILN_GPU": "force"}
_KERNELS = {
    "gpu-matmul": ("//gpu:matmul", "products"),
    "gpu-conv": ("//gpu:conv", "convolutions and the layers between them"),
}


def gpu_extensions(build: Build, jni: bool) -> tuple[Extension, ...]:
    kernels = [label for label, _ in _required(build.target)]
    if not kernels:
        return ()
    objects = ["//gpu:engine", "//gpu:wrap", *kernels]
    if build.xnnpack:
        objects.append("//gpu:plan")
    if jni:
        objects.append("//gpu:jni")
    return (Extension("gpu", tuple(objects), exports=("OpkilnGpu*",)),)


def gpu_steps(build: Build, toolchain: Toolchain) -> list[Step]:
    """The steps that check the offload's interface, and prove each model with it forced on."""
    offloaded = [op for _, op in _required(build.target)]
    if not offloaded:
        return []
    launcher, launchers = toolchain.launcher, []
    if launcher:
        launchers.append(replace(launcher, description=f"{launcher.description}, without OpenCL"))
        if launcher.is_native:  # PoCL is there only for x86-64.
            launchers.append(POCL)
    interface = Step(
        "gpu",
        partial(_interface, offloaded, POCL in launchers),
        {"header": HEADER, "ops": offloaded, "launchers": launchers},
        needs=["library"],
        publish=build.recipe.ships_library,
    )
    steps = [interface] + [
        Step(
            f"verify {model} {'on' if each == POCL else 'without'} OpenCL",
            partial(_forced_parity, each, model),
            {"launcher": each},
            needs=["library", export_name(model)],
            containers=each.containers,
        )
        for model in build.recipe.models
        for each in launchers
    ]
    if POCL in launchers and "packed" in build.recipe.artifacts:
        panel = panel_of(toolchain.binary.machine)
        steps += [
            Step(
                f"verify {model}.kiln on OpenCL",
                partial(_forced_packed, model, panel),
                {"launcher": POCL, "panel": panel},
                needs=["library", export_name(model)],
                containers=POCL.containers,
            )
            for model in build.recipe.models
        ]
    return steps


def _required(target: Target) -> list[tuple[str, str]]:
    return [kernel for feature, kernel in _KERNELS.items() if feature in target.requires]


def _interface(offloaded: Sequence[str], on_pocl: bool, work: Work) -> Record:
    declared = set(declared_in(HEADER, "OpkilnGpu"))
    if missing := declared - read_facts(work.results["library"].dist / LIBRARY).exports:
        raise BuildError(f"{LIBRARY} does not export {', '.join(sorted(missing))}")
    publish_header(HEADER, work.dist)
    tried = "ran them on PoCL, which is a CPU, and on no GPU" if on_pocl else "did not run them"
    return {
        "checks": [f"exports the {len(declared)} functions of {HEADER.name}"],
        "notes": [f"has OpenCL kernels for {', and for '.join(offloaded)}; this build {tried}"],
    }


def _forced_parity(launcher: Launcher, model: str, work: Work) -> Record:
    """Prove a model with the offload forced, and require the library to say where its ops ran."""
    exported = Exported.of(work.results, model)
    runner = LibraryRunner(work.shop, launcher, work.results["library"], exported, _FORCED)
    record = runner.parity()
    on_device, on_cpu = read_counts(runner.lines, expect_device=launcher == POCL)
    record["checks"] = [
        f"{model} on the library, run {launcher.description}, matches the wheel; "
        f"{on_device} ops ran on the device and {on_cpu} on the CPU"
    ]
    if launcher == POCL:
        record["models"][model]["gpu"] = {"copies_per_run": copies_per_run(runner.lines)}
    if launcher == POCL and not on_device:
        record["warnings"] = [f"{model} ran no op that this target offloads, so a GPU will not speed it up"]
    return record


def _forced_packed(model: str, panel: int, work: Work) -> Record:
    record, lines = prove_packed(work, POCL, Exported.of(work.results, model), panel, env=_FORCED)
    read_counts(lines, expect_device=True)
    return record


def read_counts(lines: Sequence[str], *, expect_device: bool) -> tuple[int, int]:
    """The ops on the device and on the CPU, from the last lines of the demo (demos/cli/gpu.c)."""
    use = gpu_use(lines)
    if not use or use.has_device is None:
        problem = "did not say where its ops ran"
    elif use.has_device != expect_device:
        problem = f"found {'no' if expect_device else 'an'} OpenCL device"
    elif use.errors != 0:
        problem = "fell back to the CPU after an OpenCL error"
    else:
        return use.on_device, use.on_cpu
    raise BuildError(
        f"{LIBRARY} {problem}, so its offload is not verified",
        log=lines[-20:],
        mend="nothing was published. Build the target without -gpu, or report this with the lines above",
    )
