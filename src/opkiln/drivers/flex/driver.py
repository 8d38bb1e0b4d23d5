"""The flex driver: read the models' Flex ops, compile the delegate with them, and prove it in LiteRT."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.catalogue.target import Target
from opkiln.containers.jobs import Job
from opkiln.drivers.base import Driver, Execute
from opkiln.drivers.flex.interpreters import Interpreter
from opkiln.drivers.flex.judge import NEEDS_NONE, never_works
from opkiln.drivers.flex.recipe import flex_of
from opkiln.drivers.flex.steps import Lite, answers_step, read_step, verify_step
from opkiln.errors import BuildError, InputError, some
from opkiln.graphs.ir.tables import FOLDER
from opkiln.graphs.support.runtime import Runtime
from opkiln.library.headers import publish_header
from opkiln.library.inventory import shipped
from opkiln.library.linking import Contents, library_inputs, make_library
from opkiln.library.parts import gather_step, parts_of
from opkiln.library.selection import Selection, Uses, select
from opkiln.library.uses import extra_ops, index_of, joined
from opkiln.library.workspace import LibraryWorkspace, library_workspace
from opkiln.platforms.base import FLEX_LIBRARY, Extension, Libraries
from opkiln.platforms.table import platform_of
from opkiln.resources import DATA
from opkiln.steps.inputs import Data
from opkiln.steps.manifest import Evidence, Record
from opkiln.steps.step import Results, Step, Work
from opkiln.workshop import Workshop

HEADER = DATA / "bazel/flex/opkiln_flex.h"
_PLUGIN = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")
_JNI = [
    f"Java_org_tensorflow_lite_flex_FlexDelegate_native{name}"
    for name in ("CreateDelegate", "DeleteDelegate", "InitTensorFlow")
]


def workspace_of(build: Build) -> LibraryWorkspace:
    repositories, jni = {"lite": flex_of(build).sources}, build.recipe.library.jni
    objects = ("//flex:delegate", "//flex:support", *(["//flex:jni"] if jni else []))
    # No interpreter on Android looks for it, and its result is laid out for libstdc++.
    acquire = ["TF_AcquireFlexDelegate"] if build.target.os == "linux" else []
    extension = Extension("flex", objects, (*_PLUGIN, *acquire, *(_JNI if jni else ())), repositories)
    return library_workspace(
        build.catalogue, build.release, build.target, [extension], jni, "none", FLEX_LIBRARY
    )


def _steps(build: Build) -> list[Step]:
    if build.target.driver == "universal":
        return _universal_steps(build)
    workspace, platform, models = workspace_of(build), platform_of(build.target), _models(build)
    first, litert = platform.prepare(build), _litert(build, workspace)
    library = Step(
        "library",
        partial(_build, workspace, litert is not None),
        library_inputs(build, workspace)
        | {"LiteRT": [build.recipe.litert_version, litert is not None], "op tables": Data(FOLDER)},
        needs=[step.name for step in first],
        after=[model.read for model in models],
        takes=lambda results: {"ops": _uses(build, workspace, results)},
        containers=workspace.containers,
    )
    return [
        *(read_step(build, model, workspace.release) for model in models),
        Step(
            "ops",
            partial(_require_ops, workspace),
            {"ops": [build.recipe.ops, Data(workspace.release.index), Data(FOLDER)]},
            [model.read for model in models],
        ),
        *first,
        library,
        *(answers_step(build, model) for model in models if litert),
        *platform.inspect(build, replace(workspace.toolchain, launcher=None)),
        *(verify_step(build, model, litert) for model in models if litert),
        *platform.package_flex(build, _libraries(workspace, {"library": build.target})),
    ]


def _universal_steps(build: Build) -> list[Step]:
    parts = _parts(build)
    workspace = workspace_of(parts[0])
    return [
        *(read_step(build, model, workspace.release) for model in _models(build)),
        gather_step(parts, _steps),
        *platform_of(build.target).package_flex(
            build, _libraries(workspace, {p.target.name: p.target for p in parts})
        ),
    ]


def _parts(build: Build) -> list[Build]:
    flex_of(build)
    return parts_of(build, "flex")


def _models(build: Build) -> list[Lite]:
    return [Lite(name) for name in build.recipe.models]


def _libraries(workspace: LibraryWorkspace, targets: Mapping[str, Target]) -> Libraries:
    (extension,) = workspace.extensions
    return Libraries(targets, workspace.release.bazel, extension.repositories["lite"])


def _litert(build: Build, workspace: LibraryWorkspace) -> Interpreter | None:
    """The one that can run this target's library here, if any."""
    toolchain, version = workspace.toolchain, build.recipe.litert_version
    return Interpreter.litert(version, toolchain.binary.machine) if version and toolchain.launcher else None


def _uses(build: Build, workspace: LibraryWorkspace, results: Results) -> Uses:
    uses = {**joined(model.kernels(results) for model in _models(build)), **_extra_ops(build, workspace)}
    if not uses:
        raise InputError(
            f"{some(build.recipe.models)} {NEEDS_NONE}",
            where=build.recipe.where("models"),
            mend="there is nothing to build: use the model with LiteRT alone",
        )
    return uses


def _extra_ops(build: Build, workspace: LibraryWorkspace) -> Uses:
    """Those of the recipe's `ops`. `all` leaves out those that cannot work, and a list may not name one."""
    index, table = index_of(build, workspace.release), Runtime(build.catalogue, build.release).table
    extra = extra_ops(build, index, workspace.release)
    causes = {name: index.refusal(name, {}) or ((op := table.op(name)) and never_works(op)) for name in extra}
    if build.recipe.ops != "all" and (cause := next(filter(None, causes.values()), None)):
        raise BuildError(cause, where=build.recipe.where("ops"), mend="remove it from `ops`")
    return {name: None for name in extra if not causes[name]}


def _require_ops(workspace: LibraryWorkspace, work: Work) -> Record:
    """Refuse a recipe with no Flex op. As a step of its own, this comes before any tool is fetched."""
    _uses(work.build, workspace, work.results)
    return {}


def _selection(
    build: Build, workspace: LibraryWorkspace, results: Results, whole: Collection[str]
) -> Selection:
    """The units to compile, with none of the ops that a session would add."""
    release = workspace.release.model_copy(update={"always": (), "implies": {}})
    return select(_uses(build, workspace, results), index_of(build, release), release, whole=whole)


def _build(workspace: LibraryWorkspace, is_run: bool, work: Work) -> Record:
    contents = Contents(partial(_selection, work.build, workspace, work.results), workspace.exports)
    record = make_library(workspace, contents, work)
    publish_header(HEADER, work.dist)
    record["versions"]["litert"] = work.build.recipe.litert_version or ""
    if not is_run or not work.build.recipe.models:
        why = "LiteRT has no wheel for this target" if work.build.recipe.models else "the recipe has no model"
        record["evidence"] = "built"
        record["notes"] = [
            f"this library was built and not run, since {why}; linux-x86_64 can prove a model's kernels"
        ]
    return record


def _require_one_target(build: Build) -> None:
    if build.target.driver == "universal":
        raise InputError(
            f"{build.target.name} compiles nothing",
            where=build.where,
            mend="name one of the targets that it holds",
        )


def _render(build: Build) -> dict[str, str]:
    _require_one_target(build)
    return dict(workspace_of(build).rendered)


def _evidence(build: Build) -> Evidence:
    flex_of(build)
    if build.target.os != "linux":
        return "rendered"
    return "ran" if _litert(build, workspace_of(build)) else "built"


def _preflight(build: Build, shop: Workshop) -> None:
    for part in _parts(build) if build.target.driver == "universal" else [build]:
        platform_of(part.target).preflight(part, shop)


@contextmanager
def _shell(build: Build, shop: Workshop, execute: Execute) -> Iterator[Job]:
    _require_one_target(build)
    workspace = workspace_of(build)
    reads = [read_step(build, model, workspace.release) for model in _models(build)]
    results = execute([*reads, *platform_of(build.target).prepare(build)])
    with workspace.shell(shop, workspace.selecting(_selection(build, workspace, results, ()).units)) as job:
        yield job


DRIVER = Driver(_steps, _render, _evidence, preflight=_preflight, shell=_shell, shipped=shipped)
