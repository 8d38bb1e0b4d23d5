"""The slim driver: opkiln's own BUILD files over TensorFlow's source, compiling only what the graphs need."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from opkiln.bazel.capacity import Capacity
from opkiln.bazel.invocation import bazel_job, shell_function
from opkiln.catalogue.project import Build
from opkiln.containers.jobs import Job
from opkiln.drivers import Evidence
from opkiln.drivers.slim.android import android_files, android_steps, android_toolchain
from opkiln.drivers.slim.gpu import gpu_features, gpu_steps
from opkiln.drivers.slim.toolchains import linux_toolchain
from opkiln.drivers.slim.workspace import Workspace
from opkiln.errors import InputError
from opkiln.platforms.android import ndk
from opkiln.steps.step import Results, Step
from opkiln.workshop import Workshop


def workspace_of(build: Build) -> Workspace:
    """Everything about a library that depends on the platform rather than on the models."""
    if build.release.slim is None:
        raise InputError(
            "the slim driver needs a `slim` section", where=build.release.where("drivers"), mend="add one"
        )
    jni = build.recipe.library.jni
    toolchain = (android_toolchain if build.target.os == "android" else linux_toolchain)(build.target)
    return Workspace(build.release.slim, toolchain, gpu_features(build.target, jni), jni=jni)


def steps(build: Build) -> list[Step]:
    from opkiln.drivers.slim.library import library_step
    from opkiln.drivers.slim.running import demo_step, parity_step
    from opkiln.steps.exports import export_steps

    workspace = workspace_of(build)
    found = [*export_steps(build), library_step(build, workspace)]
    if build.target.os == "android":
        found = android_steps(build, workspace, found)
    if runner := workspace.toolchain.runner:
        found += [parity_step(build, runner, model) for model in build.recipe.models]
        found += [demo_step(build, runner)] if "demo" in build.recipe.artifacts else []
    return found + gpu_steps(build, workspace)


def render(build: Build) -> dict[str, str]:
    workspace = workspace_of(build)
    return workspace.rendered() | (android_files(build, workspace) if build.target.os == "android" else {})


def evidence(build: Build) -> Evidence:
    """opkiln's tests cannot download the NDK, and a stand-in for it does not count."""
    return "ran" if build.target.os == "linux" else "rendered"


def preflight(build: Build, shop: Workshop) -> None:
    if build.target.os == "android":
        ndk.preflight(build, shop)


@contextmanager
def shell(build: Build, shop: Workshop, results: Results) -> Iterator[Job]:
    """The library's workspace, where `bazel build //...` works on the same cache."""
    from opkiln.drivers.slim.library import selection_of

    workspace = workspace_of(build)
    with shop.store.workdir() as folder, shop.store.workdir() as output:
        workspace.write(folder, selection_of(build, workspace, results).units)
        invocation = workspace.invocation(shop, folder, targets=())
        job = bazel_job(shop, invocation, output, Capacity.measure().jobs(shop.settings.jobs))
        yield replace(job, env={**job.env, **shell_function(job)})
