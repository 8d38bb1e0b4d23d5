"""The steps that follow a Mach-O library: run it under emulation, and wrap it for Xcode."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from uuid import UUID

from opkiln.catalogue.project import Build
from opkiln.errors import BuildError
from opkiln.platforms.apple.app import app_files, app_steps
from opkiln.platforms.apple.binary import MachONeeds
from opkiln.platforms.apple.framework import dsym_information, framework_files
from opkiln.platforms.apple.imports import Imports, imports_of
from opkiln.platforms.apple.macho import read_macho
from opkiln.platforms.apple.systems import FRAMEWORK, oldest_version, require_buildable, system_of
from opkiln.platforms.apple.toolchain import DWARF, apple_toolchain, needs_of
from opkiln.platforms.apple.xcframework import package_files, xcframework_step
from opkiln.platforms.base import DEMO, UNSTRIPPED, Libraries, Platform, Toolchain
from opkiln.platforms.proving import demo_steps, parity_steps
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work
from opkiln.store.files import write_whole


def _prepare(build: Build) -> list[Step]:
    require_buildable(build)
    return []


def _inspect(build: Build, _: Toolchain) -> list[Step]:
    needs = needs_of(build.target, imports_of(build.catalogue))
    inputs = {"needs": needs, "version": build.release.version, "unused": _unused_keys(build)}
    return [Step("inspect", partial(_check, needs), inputs, ["library"], publish=build.recipe.ships_library)]


def _verify(build: Build, toolchain: Toolchain) -> list[Step]:
    demo = demo_steps(build, toolchain.launcher) if build.target.os == "macos" else []
    return [*parity_steps(build, toolchain.launcher), *demo]


def _unused_keys(build: Build) -> list[str]:
    given = build.recipe.ios.model_fields_set if build.target.os == "ios" else set()
    return sorted(given & {"runtime", "xcode"})


def _check(needs: MachONeeds, work: Work) -> Record:
    """Check the program that runs the library, and publish the dSYM."""
    build, result, system = work.build, work.results["library"], needs.system
    library = result.dist / system.library
    shipped, unstripped = read_macho(library), read_macho(result.path / UNSTRIPPED)
    needs.verify_program(result.path / DEMO, shipped)
    if shipped.code != unstripped.code:
        raise BuildError(f"{library.name} has other code than the link that kept its symbols")
    # The linker hashes the symbols into the UUID, and Apple's tools find a dSYM by that of the stripped file.
    symbols = (result.path / DWARF).read_bytes().replace(unstripped.uuid, shipped.uuid)
    write_whole(work.dist / system.dwarf_file, symbols)
    write_whole(work.dist / system.dsym / "Contents/Info.plist", dsym_information(build.release.version))
    return {
        "checks": [
            f"its dSYM is of the same code, and has its UUID, {str(UUID(bytes=shipped.uuid)).upper()}"
        ],
        "notes": [
            "nothing has run on Apple's systems: dyld has not loaded this library, nor Xcode linked it"
        ],
        "warnings": [
            f"`ios.{key}` is for TensorFlow 1.1, and does nothing here" for key in _unused_keys(build)
        ],
    }


def _package(build: Build, libraries: Libraries) -> list[Step]:
    app = app_steps(build, libraries.targets.values())
    if build.driver == "universal":
        return [xcframework_step(build, libraries.targets), *app]
    headers = ["library", "header"] if build.xnnpack else ["library"]
    imports = imports_of(build.catalogue)
    inputs = {"target": build.target, "version": build.release.version, "imports": imports}
    frame = partial(_frame, headers, imports)
    return [Step("framework", frame, inputs, headers, publish=build.recipe.ships_library), *app]


def _frame(headers: list[str], imports: Imports, work: Work) -> Record:
    """Put the rest of a framework around the binary. `headers` are the results that have some."""
    build, system = work.build, system_of(work.build.target)
    imported = read_macho(work.results["library"].dist / system.library).imports
    reasons = imports.reasons(imported)
    includes = [work.results[name].dist / "include" for name in headers]
    files = framework_files(system, oldest_version(build.target), build.release.version, includes, reasons)
    for name, data in files.items():
        write_whole(work.dist / FRAMEWORK / name, data)
    return {}


def _render(build: Build, libraries: Libraries) -> dict[str, str]:
    files: Mapping[str, str] = app_files(build, libraries.targets.values())
    if build.driver == "universal":
        files = {**files, **package_files(build, libraries.targets)}
    return {f"xcode/{name}": text for name, text in files.items()}


MACOS = Platform(apple_toolchain, lambda _: "ran", _verify, _prepare, inspect=_inspect, has_java=False)
IOS = replace(MACOS, package=_package, render=_render)
