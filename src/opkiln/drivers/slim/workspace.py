"""The Bazel workspace of one library: opkiln's own BUILD files, and the four that are rendered."""

import shlex
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from opkiln.bazel.invocation import Invocation
from opkiln.bazel.templates import Repository, render, render_workspace, starlark
from opkiln.catalogue.slim import SlimRelease
from opkiln.containers.jobs import Mount
from opkiln.drivers.slim.selection import Unit
from opkiln.drivers.slim.toolchains import Toolchain
from opkiln.resources import DATA
from opkiln.workshop import Workshop

LIBRARY = "libtensorflow_inference.so"
TARGETS = ("//:libtensorflow_inference", "//:demo")
SOURCES, _PROTOC = "/sources", "/protoc"
_OVERLAY = ("BUILD", "kernels", "repositories", "rules", "runtime", "shims", "stubs")
_TOOLCHAIN_FIELDS = (
    *("cpu", "clang", "flags", "c_flags", "cxx_flags", "link_flags"),
    *("tools", "headers", "libraries", "sysroot_headers", "sysroot_libraries", "stripped_archives"),
)


@dataclass(frozen=True)
class Extension:
    """An optional part of a library, with its own Bazel package under bazel/."""

    package: str
    objects: tuple[str, ...] = ()
    """Labels of object files to link, made with `unit` from //rules:cc.bzl."""
    exports: tuple[str, ...] = ()
    """Further symbols to export."""
    linkopts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Workspace:
    release: SlimRelease
    toolchain: Toolchain
    features: tuple[Extension, ...] = ()
    jni: bool = True
    tuned: bool = True
    """Off only for the benchmark's baseline."""

    @property
    def mounts(self) -> dict[str, str]:
        return {self.release.sources: SOURCES, self.release.protoc: _PROTOC, **self.toolchain.mounts}

    @property
    def containers(self) -> list[str]:
        return [self.release.bazel, *self.mounts]

    @property
    def exports(self) -> list[str]:
        own = ["TF_*", "Java_*"] if self.jni else ["TF_*"]
        return own + [name for feature in self.features for name in feature.exports]

    @property
    def overlay(self) -> dict[str, Path]:
        """The files and folders that are copied in, by their place in the workspace."""
        names = [*_OVERLAY, *(feature.package for feature in self.features)]
        return {name: DATA / "bazel" / name for name in names} | {"demo": DATA / "demos/cli"}

    def rendered(self) -> dict[str, str]:
        """The files that do not depend on the models."""
        toolchain = {name: getattr(self.toolchain, name) for name in _TOOLCHAIN_FIELDS}
        return {
            "WORKSPACE": render_workspace(self._repositories()),
            ".bazelrc": render("bazel/bazelrc.tmpl", cpu=self.toolchain.cpu),
            "commands.txt": shlex.join(["bazel", "build", *TARGETS]) + "\n",
            "toolchain.bzl": _constants("The target's compiler and flags.", TOOLCHAIN=toolchain),
        }

    def write(self, folder: Path, units: Sequence[Unit]) -> None:
        for name, source in self.overlay.items():
            if source.is_dir():
                shutil.copytree(source, folder / name, dirs_exist_ok=True)
            else:
                shutil.copyfile(source, folder / name)
        library = {
            "exports": self.exports,
            "jni": self.jni,
            "objects": [label for feature in self.features for label in feature.objects],
            "sources": self.toolchain.sources,
            "linkopts": [flag for feature in self.features for flag in feature.linkopts],
        }
        selection = _constants(
            "What the recipe's models need.",
            TUNED=self.tuned,
            LIBRARY=library,
            UNITS=[{k: v for k, v in asdict(unit).items() if v is not None} for unit in units],
        )
        for name, text in (self.rendered() | {"selection.bzl": selection}).items():
            (folder / name).write_text(text, encoding="utf-8")

    def invocation(self, shop: Workshop, folder: Path, targets: Sequence[str] = TARGETS) -> Invocation:
        mounts = [shop.mount(container, path) for container, path in self.mounts.items()]
        mounts += [Mount(source, path) for source, path in self.toolchain.folders.items()]
        return Invocation(self.release.bazel, folder, targets, mounts)

    def _repositories(self) -> list[Repository]:
        paths = {
            "sources": SOURCES,
            "compiler": self.toolchain.compiler,
            "sysroot": self.toolchain.sysroot,
            "protoc": f"{_PROTOC}/opt/env",
        }
        trees = [
            Repository(
                "new_local_repository", name, {"path": path, "build_file": f"//repositories:{name}.BUILD"}
            )
            for name, path in paths.items()
        ]
        stubs = ("local_jdk", "rules_cc", "rules_java")
        return trees + [Repository("local_repository", name, {"path": f"stubs/{name}"}) for name in stubs]


def _constants(title: str, **values: object) -> str:
    return f'"""{title} Written by opkiln."""\n' + "".join(
        f"\n{k} = {starlark(v)}\n" for k, v in values.items()
    )
