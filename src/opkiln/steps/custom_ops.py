"""The step that compiles a recipe's own ops for the pinned wheel, which then runs them in the proof."""

import gzip
import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.catalogue.slim import SlimRelease
from opkiln.containers.jobs import Job, JobError, Mount
from opkiln.errors import BuildError, InputError, some
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.tables import CUSTOM_TABLE, table_bytes
from opkiln.graphs.read.models import read_model
from opkiln.proof.wheel import CUSTOM_LIBRARY
from opkiln.proof.worker import first_lines, run_worker
from opkiln.resources import PACKAGE
from opkiln.steps.custom_sources import CustomSources, custom_sources
from opkiln.steps.manifest import Record
from opkiln.steps.step import Results, Step, Work
from opkiln.store.files import write_whole

CUSTOM_OPS = "custom ops"
PUBLISHED_TABLE = "ops"
"""The folder in dist with their definitions, for `check --library`."""
_PURPOSE, _HEADERS, _SOURCES = "for the wheel", "/headers", "sources.json"
_SYSTEM = f"{_HEADERS}/usr/x86_64-linux-gnu"
_TARGET = ("--target=x86_64-linux-gnu", f"--sysroot={_HEADERS}", f"--gcc-toolchain={_HEADERS}/usr")
_FLAGS = {
    "c": ["-xc"],
    # As the wheel's tf.sysconfig.get_compile_flags() says.
    "cc": ["-xc++", "-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=1", "-DEIGEN_MAX_ALIGN_BYTES=64"],
}
_UNDEFINED = re.compile(r"error: ((?:undefined|duplicate) (?:\w+ )?symbol: .+)")


def custom_steps(build: Build) -> list[Step]:
    if not build.recipe.custom_ops:
        return []
    slim, sources = build.release.slim, custom_sources(build)
    assert slim
    assert slim.wheel_headers
    run = partial(_compile_for_wheel, sources, slim, slim.wheel_headers)
    inputs = {"custom ops": [sources, sources.files(build.recipe.root)], "workers": PACKAGE / "workers"}
    return [Step(CUSTOM_OPS, run, inputs, containers=[slim.bazel, slim.wheel_headers, build.release.worker])]


def compiled_sources(results: Results) -> CustomSources:
    """The files that the step's folder holds, each at its place."""
    return CustomSources(json.loads((results[CUSTOM_OPS].path / _SOURCES).read_bytes()))


def custom_op_names(results: Results) -> list[str]:
    """The ops that the recipe's own source defines."""
    if CUSTOM_OPS not in results:
        return []
    return sorted(json.loads(gzip.decompress((results[CUSTOM_OPS].path / CUSTOM_TABLE).read_bytes()))["ops"])


def with_custom_ops(request: ModelRequest, work: Work, model: str) -> tuple[ModelRequest, Work]:
    """If the model holds a custom op, have the pinned release load it, with the recipe's ops in its wheel."""
    names = custom_op_names(work.results)
    graph = read_model(request.path).graph if names else None
    if graph is None:
        return request, work
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    if not (used := {node.op for node in nodes}.intersection(names)):
        return request, work
    pinned, named = work.build.release.name, work.build.recipe.models[model].producer
    if named not in (None, pinned):
        raise InputError(
            f"{some(used)} is compiled for TensorFlow {pinned} alone, so {named} cannot load this model",
            where=work.build.recipe.where("models", model, "producer"),
            mend="remove this line",
        )
    shop = work.shop.with_custom_ops(work.results[CUSTOM_OPS].path)
    return replace(request, producer=pinned), replace(work, shop=shop)


def _compile_for_wheel(sources: CustomSources, slim: SlimRelease, headers: str, work: Work) -> Record:
    shop, version, folder = work.shop, work.build.release.version, work.scratch / "compile"
    files = sources.files(work.build.recipe.root)
    for file in files:
        staged = work.out / sources.place(file.name)
        staged.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(work.read(file), staged)
    shutil.copytree(work.out, folder)
    (work.out / _SOURCES).write_text(json.dumps(sources.languages))
    mounts = [Mount(folder, "/work", writable=True), shop.mount(headers, _HEADERS)]

    def clang(*arguments: str) -> None:
        argv = ["clang-18", "--no-default-config", *_TARGET, *arguments]
        shop.run(Job(slim.bazel, argv, mounts, cwd="/work"), title="compiling the custom ops")

    objects = {f"{place}.o": place for place in sources.compiled}
    try:
        for name, place in objects.items():
            clang(
                *_FLAGS[sources.compiled[place]],
                *("-c", "-O2", "-fPIC", "-w", "-DNDEBUG", "-ferror-limit=1", f"-iquote{sources.top}"),
                *(f"-isystem{_HEADERS}/tensorflow/include", f"-idirafter{_SYSTEM}/include"),
                *(place, "-o", name),
            )
        clang(
            *("--driver-mode=g++", "-shared", "-fuse-ld=lld", "-Wl,-z,defs", *objects, "-o", CUSTOM_LIBRARY),
            *(f"-B{_SYSTEM}/lib", f"-L{_SYSTEM}/lib", f"{_HEADERS}/tensorflow/libtensorflow_framework.so.2"),
        )
    except JobError as failure:
        log = failure.outcome.lines
        mend = f"mend it: it must compile as C++17 against the headers of TensorFlow {version}"
        error = sources.blame(log, _PURPOSE, mend) or link_error(work.build, log, _PURPOSE)
        raise error or failure from None
    (folder / CUSTOM_LIBRARY).rename(work.out / CUSTOM_LIBRARY)
    table = _registered(work)
    write_whole(work.out / CUSTOM_TABLE, table)
    write_whole(work.dist / PUBLISHED_TABLE / CUSTOM_TABLE, table)
    return {
        "inputs": {"custom_ops": {file.name: work.account.digest(file) for file in files}},
        "checks": [f"the custom ops compile against the TensorFlow {version} wheel, and load in it"],
    }


def link_error(build: Build, log: Sequence[str], purpose: str) -> BuildError | None:
    if not (found := _UNDEFINED.findall("\n".join(log))):
        return None
    return BuildError(
        f"the custom ops do not link {purpose}: {found[0]}",
        where=build.recipe.where("custom_ops"),
        mend="list each source file that they need, once. Of TensorFlow, they may call only its framework",
    )


def _registered(work: Work) -> bytes:
    """The table of what the compiled library adds to the wheel."""
    folder, where = work.scratch / "dump", work.build.recipe.where("custom_ops")
    folder.mkdir()
    job, mounts = {"library": f"/custom/{CUSTOM_LIBRARY}"}, [Mount(work.out, "/custom")]
    if failure := run_worker(work.shop, work.build.release.worker, "dump", folder, job, mounts=mounts):
        mend = "mend the REGISTER_OP or REGISTER_KERNEL_BUILDER that it names"
        log = first_lines(failure.message, 5)
        raise BuildError("TensorFlow cannot load the custom ops", where=where, log=log, mend=mend)
    table = json.loads((folder / "table.json").read_bytes())
    if foreign := table["kernels"].keys() - table["ops"].keys():
        raise BuildError(
            f"the custom ops hold a kernel for {some(foreign)}, which is TensorFlow's own op or none at all",
            where=where,
            mend="give each op a name of its own, and list the file with its REGISTER_OP",
        )
    if not table["ops"]:
        raise BuildError("the custom ops define no op", where=where, mend="list the file with REGISTER_OP")
    return table_bytes(table)
