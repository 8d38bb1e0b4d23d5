"""The step that compiles libtensorflow_inference.so, and checks all that can be seen without running it."""

import re
import shutil
from collections.abc import Collection
from functools import partial
from pathlib import Path

from opkiln.bazel.invocation import run_bazel
from opkiln.catalogue.project import Build
from opkiln.containers.jobs import JobError
from opkiln.drivers.slim.selection import Index, Selection, Uses, select
from opkiln.drivers.slim.sizes import apportion
from opkiln.drivers.slim.workspace import LIBRARY, Workspace
from opkiln.errors import BuildError, InputError, suggest
from opkiln.progress import size
from opkiln.resources import DATA, code
from opkiln.steps.exports import Exported, export_name
from opkiln.steps.step import Record, Results, Step, Work

DEMO = "demo"
_UNDEFINED = re.compile(r"error: undefined (?:\w+ )?symbol: (.+)")
C_HEADERS = ("tensorflow/c/c_api.h",)


def library_step(build: Build, workspace: Workspace) -> Step:
    """Its key holds the models' ops and dtypes but not their weights, so retraining compiles nothing."""
    return Step(
        "library",
        partial(_build, workspace),
        inputs=lambda results: {
            "ops": [_model_uses(build, results), build.recipe.ops],
            "toolchain": repr(workspace.toolchain),
            "options": [repr(workspace.features), workspace.jni, workspace.tuned, _budget(build)],
            "release": [workspace.release, index_path(build)],
            "Bazel files": [workspace.overlay, DATA / "WORKSPACE.tmpl", DATA / "bazel/bazelrc.tmpl"],
            "opkiln": code(
                *(
                    f"drivers/slim/{name}.py"
                    for name in ("library", "names", "selection", "sizes", "workspace")
                ),
                *("bazel/templates.py", "platforms/elf.py"),
            ),
        },
        after=[export_name(model) for model in build.recipe.models],
        containers=workspace.containers,
        publish="library" in build.recipe.artifacts or "demo" in build.recipe.artifacts,
    )


def index_path(build: Build) -> Path:
    assert build.release.slim
    if path := build.catalogue.find(build.release.slim.index):
        return path
    raise InputError(
        f"there is no index {build.release.slim.index}",
        where=build.release.where("slim", "index"),
        mend=f"write it with `opkiln index --tensorflow {build.release.name}`",
    )


def selection_of(
    build: Build, workspace: Workspace, results: Results, whole: Collection[str] = ()
) -> Selection:
    index, ops = Index.load(index_path(build)), build.recipe.ops
    extra = () if ops == "models" else [*index.ops, *workspace.release.brings] if ops == "all" else ops
    for number, op in enumerate(extra):
        if op not in index.definitions:
            where = build.recipe.where("ops", number)
            raise InputError(
                f'TensorFlow {build.release.name} has no portable op "{op}"',
                where=where,
                mend=_near(op, index),
            )
    if not build.recipe.models and not extra:
        raise InputError(
            "the library would hold no ops", where=build.recipe.where("models"), mend="add `models` or `ops`"
        )
    uses = {**_model_uses(build, results), **dict.fromkeys(extra)}
    return select(uses, index, workspace.release, whole=whole, tuned=workspace.tuned)


def _near(op: str, index: Index) -> str:
    mend = suggest(op, index.ops)
    return mend if mend.endswith("?") else "remove it from `ops`"


def _model_uses(build: Build, results: Results) -> Uses:
    uses: dict[str, list[dict[str, str]]] = {}
    for model in build.recipe.models:
        facts = Exported.of(results, model).facts
        for op in facts["ops"]:
            known = uses.setdefault(op, [])
            known += [attrs for attrs in facts["kernels"].get(op) or [{}] if attrs not in known]
    return {op: sorted(variants, key=lambda attrs: sorted(attrs.items())) for op, variants in uses.items()}


def _budget(build: Build) -> int | None:
    for name in build.recipe.library.size_budgets.keys() - set(build.recipe.targets):
        raise InputError(
            f'there is a budget for "{name}", which is not among the recipe\'s targets',
            where=build.recipe.where("library", "size_budgets", name),
            mend=suggest(name, build.recipe.targets),
        )
    return build.recipe.library.size_budgets.get(build.target.name, build.recipe.library.size_budget)


def _build(workspace: Workspace, work: Work) -> Record:
    from opkiln.platforms.elf import verify_elf

    build, library = work.build, work.dist / LIBRARY
    selection, link_map = _link(workspace, work)
    entry_points = [n for n in Index.load(index_path(build)).exports if workspace.jni or n.startswith("TF_")]
    checks = verify_elf(library, workspace.toolchain.abi, entry_points, workspace.exports)
    sizes = apportion(link_map, library.stat().st_size, selection.users)
    checks += _within_budget(build, library.stat().st_size, sizes["ops"])
    _copy_headers(work.shop.tree(workspace.release.sources).path, work.dist / "include")
    packages = work.shop.lock(workspace.release.bazel).packages
    tools = ("bazel",) if build.target.os == "android" else ("bazel", "clang-18")  # An NDK has its own clang.
    versions = {p.name.removesuffix("-18"): p.version for p in packages if p.name in tools}
    record = {"checks": checks, "ops": list(selection.ops), "sizes": sizes, "versions": versions}
    return record if build.recipe.models and workspace.toolchain.runner else record | {"evidence": "built"}


def _link(workspace: Workspace, work: Work) -> tuple[Selection, str]:
    """The index judges a kernel by its float twin. Where a rarer dtype calls more, the linker names it."""
    index, whole = Index.load(index_path(work.build)), set[str]()
    while True:
        selection = selection_of(work.build, workspace, work.results, whole)
        try:
            return selection, _compile(workspace, selection, work)
        except JobError as failure:
            missing = _UNDEFINED.findall("\n".join(failure.outcome.lines))
            if not (more := set().union(*map(index.definers, missing)) - whole):
                raise
            whole |= more
            work.shop.reporter.say(
                f"linking again, with {', '.join(Path(path).name for path in sorted(more))}"
            )


def _compile(workspace: Workspace, selection: Selection, work: Work) -> str:
    """Leaves the library in dist, and the demo beside it. Returns the linker's map."""
    with work.shop.store.workdir() as folder:
        workspace.write(folder, selection.units)
        with run_bazel(work.shop, workspace.invocation(work.shop, folder)) as built:
            shutil.copyfile(built.bin / LIBRARY, work.dist / LIBRARY).chmod(0o755)
            shutil.copyfile(built.bin / "demo.bin", work.out / DEMO).chmod(0o755)
            return (built.bin / LIBRARY).with_suffix(".map").read_text(errors="replace")


def _within_budget(build: Build, total: int, by_op: dict[str, int]) -> list[str]:
    budget = _budget(build)
    if budget is None:
        return []
    if total <= budget:
        return [f"{total:,} bytes, within the budget of {budget:,}"]
    own = build.target.name in build.recipe.library.size_budgets
    largest = sorted(by_op, key=lambda op: -by_op[op])[:5]
    raise BuildError(
        f"{LIBRARY} is {total:,} bytes, which is {total - budget:,} over the size budget of {budget:,}",
        where=build.recipe.where(
            "library", *(("size_budgets", build.target.name) if own else ("size_budget",))
        ),
        log=[f"{size(by_op[op]):>10}  {op}" for op in largest],
        mend="raise the budget, cut these ops out of the models, or set `jni: false` if no Java calls it",
    )


def _copy_headers(sources: Path, include: Path) -> None:
    """The C API's header, and all of TensorFlow's that it includes."""
    pending = list(C_HEADERS)
    while pending:
        name = pending.pop()
        if not (include / name).exists():
            (include / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sources / name, include / name)
            pending += re.findall(
                r'^#include "(tensorflow/[^"]+)"', (sources / name).read_text(), re.MULTILINE
            )
