"""The step that compiles libtensorflow_inference for a recipe's exported graphs."""

from collections.abc import Collection, Sequence
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.drivers.slim import cpu
from opkiln.drivers.slim.custom import custom_error, custom_files
from opkiln.library.headers import declared_in, publish_c_api
from opkiln.library.linking import Contents, library_inputs, make_library
from opkiln.library.selection import Selection, Uses, select
from opkiln.library.uses import extra_ops, index_of, joined
from opkiln.library.workspace import LibraryWorkspace
from opkiln.steps.custom_ops import CUSTOM_OPS, custom_op_names
from opkiln.steps.exported import Exported, export_names
from opkiln.steps.manifest import Record
from opkiln.steps.step import Results, Step, Work


def library_step(build: Build, workspace: LibraryWorkspace, needs: Sequence[str]) -> Step:
    """The step `library`. Its key holds the models' ops and no weights, so retraining compiles nothing."""
    return Step(
        "library",
        partial(_build, workspace),
        library_inputs(build, workspace),
        needs=[*needs, *([CUSTOM_OPS] if build.recipe.custom_ops else [])],
        after=export_names(build),
        takes=lambda results: {"ops": _model_uses(build, results)},
        containers=workspace.containers,
        publish=build.recipe.ships_library,
    )


def selection_of(
    build: Build, workspace: LibraryWorkspace, results: Results, whole: Collection[str] = ()
) -> Selection:
    index, own = index_of(build, workspace.release), custom_op_names(results)
    uses = {**_model_uses(build, results), **extra_ops(build, index, workspace.release, own)}
    uses = {op: variants for op, variants in uses.items() if op not in own}
    choose = cpu.select_with_back_end if build.xnnpack else select
    return choose(uses, index, workspace.release, whole=whole)


def _model_uses(build: Build, results: Results) -> Uses:
    return joined(Exported.of(results, model).kernels() for model in build.recipe.models)


def _build(workspace: LibraryWorkspace, work: Work) -> Record:
    build, results = work.build, work.results
    declared = list(index_of(build, workspace.release).exports)
    if build.xnnpack:
        declared += declared_in(cpu.HEADER, "OpkilnModel")
    contents = Contents(
        partial(selection_of, build, workspace, results),
        declared,
        custom_op_names(results),
        custom_files(build, results),
        partial(custom_error, build, results),
    )
    record = make_library(workspace, contents, work)
    publish_c_api(work.shop.tree(workspace.release.sources).path, work.dist)
    if not build.recipe.models or not workspace.toolchain.launcher:
        record["evidence"] = "built"
    return record
