"""The slim driver: opkiln's own BUILD files over TensorFlow's source, compiling only what the graphs need."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from opkiln.catalogue.project import Cell
from opkiln.containers.jobs import Job
from opkiln.containers.workshop import Workshop
from opkiln.drivers import Evidence, bazel
from opkiln.drivers.android import ndk
from opkiln.drivers.capacity import Capacity
from opkiln.drivers.slim.android import android_files, android_steps, android_toolchain
from opkiln.drivers.slim.gpu import gpu_features, gpu_steps
from opkiln.drivers.slim.toolchains import linux_toolchain
from opkiln.drivers.slim.workspace import Workspace
from opkiln.drivers.steps import Results, Step
from opkiln.errors import InputError


def workspace_of(cell: Cell) -> Workspace:
    """Everything about a library that depends on the platform rather than on the models."""
    if cell.release.slim is None:
        raise InputError(
            "the slim driver needs a `slim` section", where=cell.release.where("drivers"), mend="add one"
        )
    jni = cell.recipe.library.jni
    toolchain = (android_toolchain if cell.target.os == "android" else linux_toolchain)(cell.target)
    return Workspace(cell.release.slim, toolchain, gpu_features(cell.target, jni), jni=jni)


def steps(cell: Cell) -> list[Step]:
    from opkiln.drivers.exports import export_steps
    from opkiln.drivers.slim.library import library_step
    from opkiln.drivers.slim.running import demo_step, parity_step

    workspace = workspace_of(cell)
    found = [*export_steps(cell), library_step(cell, workspace)]
    if cell.target.os == "android":
        found = android_steps(cell, workspace, found)
    if runner := workspace.toolchain.runner:
        found += [parity_step(cell, runner, model) for model in cell.recipe.models]
        found += [demo_step(cell, runner)] if "demo" in cell.recipe.artifacts else []
    return found + gpu_steps(cell, workspace)


def render(cell: Cell) -> dict[str, str]:
    workspace = workspace_of(cell)
    return workspace.rendered() | (android_files(cell, workspace) if cell.target.os == "android" else {})


def evidence(cell: Cell) -> Evidence:
    """opkiln's tests cannot download the NDK, and a stand-in for it does not count."""
    return "ran" if cell.target.os == "linux" else "rendered"


def preflight(cell: Cell, shop: Workshop) -> None:
    if cell.target.os == "android":
        ndk.preflight(cell, shop)


@contextmanager
def shell(cell: Cell, shop: Workshop, results: Results) -> Iterator[Job]:
    """The library's workspace, where `bazel build //...` works on the same cache."""
    from opkiln.drivers.slim.library import selection_of

    workspace = workspace_of(cell)
    with shop.store.workdir() as folder, shop.store.workdir() as output:
        workspace.write(folder, selection_of(cell, workspace, results).units)
        invocation = workspace.invocation(shop, folder, targets=())
        job = bazel.bazel_job(shop, invocation, output, Capacity.measure().jobs(shop.settings.jobs))
        yield replace(job, env={**job.env, **bazel.shell_function(job)})
