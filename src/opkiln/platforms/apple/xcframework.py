"""The step that wraps the frameworks of several targets as one XCFramework, a Swift package and a pod."""

import plistlib
import shutil
from collections.abc import Mapping
from functools import partial

from opkiln.bazel.templates import render
from opkiln.catalogue.project import Build
from opkiln.catalogue.target import Target
from opkiln.digests import file_digest
from opkiln.errors import BuildError
from opkiln.platforms.apple.framework import bundle_version
from opkiln.platforms.apple.systems import FRAMEWORK, NAME, XCFRAMEWORK, deployment_target, system_of
from opkiln.platforms.base import SYMBOLS
from opkiln.resources import DATA
from opkiln.steps.manifest import Record, read_manifest
from opkiln.steps.step import Step, Work
from opkiln.store.files import write_whole

SWIFT = DATA / "bazel/cpu/swift"
_DSYMS = "dSYMs"


def package_files(build: Build, slices: Mapping[str, Target]) -> dict[str, str]:
    """The text of the files that describe the XCFramework."""
    values = {
        "oldest": deployment_target(build, slices.values()),
        "version": bundle_version(build.release.version),
        "has_swift": bool(build.xnnpack),
    }
    information = {
        "AvailableLibraries": [_entry(target) for target in slices.values()],
        "CFBundlePackageType": "XFWK",
        "XCFrameworkFormatVersion": "1.0",
    }
    texts = {
        name: render(f"templates/apple/{name}.j2", **values) for name in ("Package.swift", f"{NAME}.podspec")
    }
    return texts | {f"{XCFRAMEWORK}/Info.plist": plistlib.dumps(information).decode()}


def xcframework_step(build: Build, slices: Mapping[str, Target]) -> Step:
    """`slices` are by the name of the result that holds what each would publish."""
    files = package_files(build, slices)
    inputs = {"files": files, "slices": slices, "Swift classes": SWIFT if build.xnnpack else None}
    return Step("xcframework", partial(_assemble, files, slices), inputs, needs=list(slices))


def _folder(target: Target) -> str:
    return f"ios-{target.kind}"


def _entry(target: Target) -> dict[str, object]:
    entry: dict[str, object] = {
        "LibraryIdentifier": _folder(target),
        "LibraryPath": FRAMEWORK,
        "BinaryPath": system_of(target).library,
        "DebugSymbolsPath": _DSYMS,
        "SupportedArchitectures": [target.abi],
        "SupportedPlatform": "ios",
    }
    if target.simulator:
        entry["SupportedPlatformVariant"] = "simulator"
    return entry


def _assemble(files: Mapping[str, str], slices: Mapping[str, Target], work: Work) -> Record:
    record: Record = {"checks": [], "models": {model: {"parity": {}} for model in work.build.recipe.models}}
    for name, target in slices.items():
        source, folder = work.results[name].dist, work.dist / XCFRAMEWORK / _folder(target)
        manifest, binary = read_manifest(source), system_of(target).library
        shutil.copytree(source / FRAMEWORK, folder / FRAMEWORK)
        shutil.copytree(source / SYMBOLS, folder / _DSYMS)
        if file_digest(folder / binary) != manifest["outputs"][binary]["sha256"]:
            raise BuildError(f"{_folder(target)}/{binary} is not the library that {name} verified")
        record["checks"] += [f"{_folder(target)}: {check}" for check in manifest["checks"]]
        for model, facts in record["models"].items():
            proofs = manifest["models"][model]["parity"].items()
            facts["parity"] |= {
                f"{_folder(target)}: {where}": proof for where, proof in proofs if "library" in where
            }
    for name, text in files.items():
        write_whole(work.dist / name, text.encode())
    if work.build.xnnpack:
        shutil.copytree(SWIFT, work.dist / "Sources/Opkiln", copy_function=shutil.copyfile)
    record["checks"].append(f"each slice of {XCFRAMEWORK} has the very bytes that these checks were made on")
    return record
