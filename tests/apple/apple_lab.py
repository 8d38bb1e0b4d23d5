"""Small Mach-O files, compiled with a target's own flags, and the loader to run them with."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from support import REPO

from opkiln.catalogue.project import Build
from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.slim.driver import workspace_of
from opkiln.platforms.apple.imports import imports_of
from opkiln.platforms.apple.systems import system_of
from opkiln.workshop import Workshop

HERE = REPO / "tests/apple"
BINARY = "TensorFlowInference.framework/TensorFlowInference"


@dataclass(frozen=True)
class Lab:
    shop: Workshop
    build: Build
    folder: Path

    @property
    def toolchain(self):
        return workspace_of(self.build).toolchain

    def tool(self, *argv, check=True):
        """A program of the compiler's container, run in `folder`."""
        mounts = [Mount(self.folder, "/work", writable=True), Mount(HERE, "/tests")]
        mounts.append(self.shop.mount("sysroot-darwin", "/sysroot"))
        return self.shop.run(Job("bazel-6-clang-18", list(argv), mounts, cwd="/work"), check=check)

    def clang(self, *arguments, check=True):
        compiling = self.toolchain.compiling
        flags = [
            flag.replace("external/compiler", "/opt/env").replace("external/sysroot", "/sysroot")
            for flag in (*compiling.flags, *compiling.c_flags)
        ]
        return self.tool("clang-18", *flags, *arguments, check=check)

    def link(self, name, source, *flags, more_imports=()):
        """`source` is C. Its imports must be listed, or among `more_imports`."""
        stub = imports_of(self.build.catalogue).stub(system_of(self.build.target))
        stub = stub.replace("symbols: [", "symbols: [" + "".join(f"_{name}, " for name in more_imports))
        (self.folder / "libSystem.tbd").write_text(stub)
        (self.folder / "source.c").write_text(source)
        linking = ["-fuse-ld=lld", "-nostdlib", "-Wl,-no_fixup_chains", *self.toolchain.compiling.link_flags]
        self.clang("-O2", "source.c", "libSystem.tbd", "-o", name, *linking, *flags)
        return self.folder / name

    def add_loader(self):
        workspace = workspace_of(self.build)
        with workspace.build(self.shop, workspace.selecting([]), ["//apple:loader"]) as built:
            shutil.copyfile(built.bin / "apple/loader.bin", self.folder / "loader").chmod(0o755)

    def emulate(self, program, *arguments):
        launcher = self.toolchain.launcher
        mounts = [Mount(self.folder, "/app", writable=True)]
        mounts += [self.shop.mount(*pair) for pair in launcher.mounts.items()]
        job = Job(launcher.container, [*launcher.prefix, f"/app/{program}", *arguments], mounts, cwd="/app")
        return self.shop.run(job, check=False)

    def add_screen(self, dist):
        """tests/ios/screen.cc on the published framework and the app's published files, with the loader."""
        names = ("Demo/*.h", "Demo/*.cc", "Core/*.h", "*.framework/Headers/**/*.h")
        files = {
            f"app/{path.relative_to(dist)}": path.read_bytes() for name in names for path in dist.glob(name)
        }
        files |= {f"app/{BINARY}": (dist / BINARY).read_bytes(), "app/BUILD": _SCREEN}
        files["app/screen.cc"] = (REPO / "tests/ios/screen.cc").read_bytes()
        workspace = workspace_of(self.build)
        with workspace.build(
            self.shop, workspace.selecting([]) | files, ["//app:screen", "//apple:loader"]
        ) as built:
            for product, name in (("app/screen.bin", "screen"), ("apple/loader.bin", "loader")):
                shutil.copyfile(built.bin / product, self.folder / name).chmod(0o755)
        shutil.copytree(dist, self.folder, dirs_exist_ok=True)


_SCREEN = f"""
load("//rules:cc.bzl", "link", "unit")
cc_library(name = "headers", textual_hdrs = glob(["**/*.h"]))
unit(name = "code", srcs = ["Demo/framework.cc", "screen.cc"], copts = ["-O1", "-Fapp"], deps = [":headers"])
link(
    name = "screen",
    suffix = ".bin",
    objects = [":code", "{BINARY}", "//apple:libSystem.tbd"],
    lazy = ["//apple:libcxx", "//runtime:libcxx"],
    linkopts = ["-Wl,-rpath,@executable_path"],
)
""".encode()
