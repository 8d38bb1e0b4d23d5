"""`opkiln index`: compile every portable file as far as LLVM IR, and write down what needs what."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from opkiln.catalogue.release import Release
from opkiln.containers.jobs import Job, Mount
from opkiln.containers.workshop import Workshop
from opkiln.drivers import bazel
from opkiln.drivers.slim.selection import Unit, unit_name
from opkiln.drivers.slim.symbols import Module, link_modules, read_module
from opkiln.drivers.slim.toolchains import linux_toolchain
from opkiln.drivers.slim.workspace import Workspace
from opkiln.errors import InputError
from opkiln.verify.elf import read_facts

#: On a 32-bit target int64 is not Eigen's index type, so a symbol's dtypes can be read from its name.
_TARGET = "linux-armv7"
_TO_IR = [f"--copt={flag}" for flag in ("-S", "-emit-llvm", "-Xclang=-disable-llvm-passes")]
_ENTRY_POINT = re.compile(r"^TF_CAPI_EXPORT\s[^(;]*?\b(TF_\w+)\s*\(|\bJNICALL\s+(Java_\w+)", re.MULTILINE)


def listed_files(shop: Workshop, release: Release) -> list[str]:
    path = release.slim and shop.catalogue.find(release.slim.files)
    if not path:
        raise InputError(
            f"TensorFlow {release.name} has no list of portable files",
            where=release.where("slim", "files"),
            mend="only a release with a `slim` section has an index",
        )
    return [line for line in map(str.strip, path.read_text().splitlines()) if line and line[0] != "#"]


def make_index(shop: Workshop, release: Release, files: Sequence[str]) -> dict[str, Any]:
    modules, runtime = compile_modules(
        shop, release, dict.fromkeys(files, ()), ["//:units", "//runtime:objects"]
    )
    # Some ops have no kernel for float or int32, which is all that the first pass instantiates.
    if again := {path: keys for path, module in modules.items() if (keys := module.unexamined())}:
        modules |= compile_modules(shop, release, again, ["//:units"])[0]
    return assemble(shop, release, modules, runtime)


def compile_modules(
    shop: Workshop, release: Release, files: Mapping[str, Sequence[str]], targets: Sequence[str]
) -> tuple[dict[str, Module], list[Module]]:
    """Those of `files`, each with the further kernels to instantiate, and those of the runtime."""
    workspace = _workspace(shop, release)
    units = [
        Unit(unit_name(path), (path,), "-O0", tuple(keys), headers=("//kernels:index",))
        for path, keys in files.items()
    ]
    with shop.store.workdir() as folder:
        workspace.write(folder, units)
        # Gigabytes of IR that is read once would only crowd the cache.
        invocation = replace(workspace.invocation(shop, folder, [*_TO_IR, *targets]), cached=False)
        with bazel.build(shop, invocation) as built, shop.reporter.step("read the IR"):

            def read(folder: Path) -> Module:
                return read_module(next(folder.glob("*.o")).read_text(errors="replace"))

            modules = {unit.srcs[0]: read(built.bin / "_objs" / unit.name) for unit in units}
            return modules, [read(folder) for folder in sorted(built.bin.glob("runtime/_objs/*"))]


def assemble(
    shop: Workshop, release: Release, modules: Mapping[str, Module], runtime: Sequence[Module]
) -> dict[str, Any]:
    workspace = _workspace(shop, release)
    sysroot = shop.tree(next(iter(workspace.toolchain.mounts))).path
    system = {
        name for library in sysroot.glob("usr/*/lib/lib[cm].so.6") for name in read_facts(library).exports
    }
    index = link_modules(
        modules, runtime, system | {"atexit"}, partial(_demangle, shop, workspace.release.bazel)
    )
    for op, (definition, kernel) in workspace.release.c_api_ops.items():
        if definition in modules and kernel in modules:
            index["ops"][op] = definition
            index["kernels"][op] = [[kernel, op, index["startup"][kernel]]]
    return index | {"exports": _entry_points(shop.tree(workspace.release.sources).path)}


def index_text(index: Mapping[str, Any]) -> str:
    """JSON with one entry a line, so that a change shows in a diff."""
    compact = partial(json.dumps, separators=(",", ":"))
    sections = []
    for name, value in sorted(index.items()):
        if isinstance(value, Mapping):
            lines, brackets = [f"{compact(key)}:{compact(value[key])}" for key in sorted(value)], "{}"
        else:
            lines, brackets = [compact(item) for item in value], "[]"
        sections.append(f'"{name}":' + ("\n" + ",\n".join(lines) + "\n").join(brackets))
    return "{\n" + ",\n".join(sections) + "\n}\n"


def _workspace(shop: Workshop, release: Release) -> Workspace:
    assert release.slim
    return Workspace(release.slim, linux_toolchain(shop.catalogue.target(_TARGET)))


def _entry_points(sources: Path) -> list[str]:
    """As the public headers declare them, so that verification does not judge a library by itself."""
    patterns = [
        f"c/{name}.h"
        for name in ("c_api", "tf_buffer", "tf_datatype", "tf_status", "tf_tensor", "tf_tstring")
    ]
    patterns += ["java/src/main/native/*_jni.h", "tools/android/inference_interface/jni/*_jni.h"]
    texts = [path.read_text() for pattern in patterns for path in sources.glob(f"tensorflow/{pattern}")]
    names = {c or java for text in texts for c, java in _ENTRY_POINT.findall(text)}
    methods = {name for text in texts for name in re.findall(r"JNICALL RUN_STATS_METHOD\((\w+)\)", text)}
    return sorted(names | {f"Java_org_tensorflow_contrib_android_RunStats_{name}" for name in methods})


def _demangle(shop: Workshop, container: str, names: Sequence[str]) -> list[str]:
    with shop.store.workdir() as folder:
        (folder / "mangled").write_text("".join(f"{name}\n" for name in names))
        argv = ["sh", "-c", "llvm-cxxfilt-18 < mangled > readable"]
        shop.run(Job(container, argv, [Mount(folder, "/names", writable=True)], cwd="/names"))
        return (folder / "readable").read_text().splitlines()
