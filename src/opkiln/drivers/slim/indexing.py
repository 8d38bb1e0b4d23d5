"""`opkiln index`: compile every portable file as far as LLVM IR, and write down what needs what."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from opkiln.catalogue.release import Release
from opkiln.containers.jobs import Job, Mount
from opkiln.digests import data_digest
from opkiln.drivers.slim.ir import Module, read_module
from opkiln.drivers.slim.symbols import link_modules
from opkiln.errors import InputError
from opkiln.library.selection import Unit, unit_name
from opkiln.library.workspace import LibraryWorkspace, library_workspace
from opkiln.platforms.elf import read_facts
from opkiln.steps.code import code_of
from opkiln.steps.inputs import Account
from opkiln.store.files import write_whole
from opkiln.workshop import Workshop

#: On a 32-bit target int64 is not Eigen's index type, so a symbol's dtypes can be read from its name.
_TARGET = "linux-armv7"
_RUNTIME = "//runtime:objects"
#: Before 2.34, glibc is several libraries.
_GLIBC = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")
#: What it leaves to libc_nonshared.a.
_STATIC_GLIBC = {"atexit", "at_quick_exit", "pthread_atfork", "mknod", "mknodat"} | {
    name + width for name in ("stat", "fstat", "lstat", "fstatat") for width in ("", "64")
}
_MODULES = TypeAdapter(list[Module])
#: -g0 undoes the toolchain's line tables, which would swell the IR and are not read.
_TO_IR = [f"--copt={flag}" for flag in ("-S", "-g0", "-emit-llvm", "-Xclang=-disable-llvm-passes")]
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
    modules = modules_of(shop, release, dict.fromkeys([_RUNTIME, *files], ()))
    runtime = modules.pop(_RUNTIME)
    # Some ops have no kernel for float or int32, which is all that the first pass instantiates.
    again = {path: keys for path, (module,) in modules.items() if (keys := module.unexamined())}
    modules |= modules_of(shop, release, again)
    return assemble(shop, release, {path: module for path, (module,) in modules.items()}, runtime)


def modules_of(
    shop: Workshop, release: Release, files: Mapping[str, Sequence[str]]
) -> dict[str, list[Module]]:
    """The modules of `files`, each with the further kernels to instantiate.

    What was read is kept, so one more file on the list costs one compile.
    """
    workspace = _workspace(shop, release)
    read_with = Account(shop.catalogue).digest([workspace, sorted(code_of(read_module)), _TO_IR])
    common = [read_with, *map(shop.digest, workspace.containers)]
    folder = shop.store.shared("index")
    kept = {path: folder / data_digest([common, path, keys]) for path, keys in files.items()}
    modules = {}
    for path, file in kept.items():
        with suppress(FileNotFoundError, ValidationError):
            modules[path] = _MODULES.validate_json(file.read_bytes())
    if missing := {path: keys for path, keys in files.items() if path not in modules}:
        for path, read in _compile(shop, workspace, missing):
            modules[path] = read
            write_whole(kept[path], _MODULES.dump_json(read))
    return modules


def _compile(
    shop: Workshop, workspace: LibraryWorkspace, files: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, list[Module]]]:
    units = [
        Unit(unit_name(path), (path,), "-O0", tuple(keys), headers=("//kernels:index",))
        for path, keys in files.items()
        if path != _RUNTIME
    ]
    objects = {unit.srcs[0]: f"_objs/{unit.name}/*.o" for unit in units}
    arguments = [*_TO_IR, "//:units"]
    if _RUNTIME in files:
        objects[_RUNTIME] = "runtime/_objs/*/*.o"
        arguments.append(_RUNTIME)
    # Gigabytes of IR that is read once would only crowd the cache.
    building = workspace.build(shop, workspace.selecting(units), arguments, cached=False)
    with building as products, shop.reporter.step("read the IR"):
        for path, pattern in objects.items():
            found = sorted(products.bin.glob(pattern))
            yield path, [read_module(file.read_text(errors="replace")) for file in found]


def assemble(
    shop: Workshop, release: Release, modules: Mapping[str, Module], runtime: Sequence[Module]
) -> dict[str, Any]:
    workspace = _workspace(shop, release)
    sysroot = shop.tree(next(iter(workspace.toolchain.mounts))).path
    libraries = [path for name in _GLIBC for path in sysroot.glob(f"usr/*/lib/{name}")]
    system = {name for library in libraries for name in read_facts(library).exports}
    index = link_modules(
        modules, runtime, system | _STATIC_GLIBC, partial(_demangle, shop, workspace.release.bazel)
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


def _workspace(shop: Workshop, release: Release) -> LibraryWorkspace:
    return library_workspace(shop.catalogue, release, shop.catalogue.target(_TARGET))


def _entry_points(sources: Path) -> list[str]:
    """The functions that the public headers declare, so that no library is judged by itself."""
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
