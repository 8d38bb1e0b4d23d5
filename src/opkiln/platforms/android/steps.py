"""The steps that follow an Android library: inspect it, wrap it for Java and Gradle, and sign the demo."""

import shutil
from collections.abc import Sequence
from functools import partial

from opkiln.bazel.workspace import Workspace
from opkiln.catalogue.project import Build
from opkiln.platforms.android import flex, sign
from opkiln.platforms.android.abis import abi_of
from opkiln.platforms.android.apk import check_library, check_package, store_warnings
from opkiln.platforms.android.app import AAR, JAR, TOOLS, UNSIGNED, app_workspace, build_app, vendor_libraries
from opkiln.platforms.android.device import check_device
from opkiln.platforms.android.maven import maven_step
from opkiln.platforms.android.toolchain import android_toolchain, api_level_of, ndk_steps, preflight
from opkiln.platforms.base import FLEX_LIBRARY, LIBRARY, Libraries, Platform, Toolchain
from opkiln.platforms.build_systems import build_systems_step
from opkiln.platforms.demo_assets import demo_inputs, first_classifier
from opkiln.platforms.proving import demo_steps
from opkiln.platforms.symbols import symbols_step
from opkiln.steps.exported import export_names
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work
from opkiln.store.destinations import Destination

APK = "demo.apk"


def _inspect(build: Build, toolchain: Toolchain) -> list[Step]:
    name = toolchain.library
    inputs = {"targets": [build.target, build.siblings], "library": [name, build.recipe.library.jni]}
    return [
        Step("inspect", partial(_check, name), inputs, needs=["library"]),
        # As Google Play takes them: by ABI, and by the library's name in the app.
        symbols_step(build, name, [f"{build.target.abi}/{flex.INSTALLED if name == FLEX_LIBRARY else name}"]),
    ]


def _check(name: str, work: Work) -> Record:
    build, data = work.build, (work.results["library"].dist / name).read_bytes()
    notes = []
    if name == LIBRARY:
        notes.append(
            "nothing has run on Android: `opkiln verify --device adb` proves it on a phone or an emulator"
        )
    if not build.recipe.library.jni:
        notes.append("without `jni`, which `api: minimal` turns off, there is no jar, AAR or demo app")
    return {
        "evidence": "built",
        "checks": check_library(name, data, abi_of(build.target), api_level=api_level_of(build.target)),
        "warnings": store_warnings([abi_of(target).name for target in build.siblings]),
        "notes": notes,
    }


def _verify(build: Build, _: Toolchain) -> list[Step]:
    return [build_systems_step(build), *demo_steps(build, None)]


def _package(build: Build, libraries: Libraries) -> list[Step]:
    if not build.recipe.library.jni:
        return []
    workspace, wants_demo = app_workspace(build, libraries), "demo" in build.recipe.artifacts
    api, backend = build.recipe.library.api, "xnnpack" if build.xnnpack else "eigen"
    abis = [target.abi for target in libraries.targets.values()]
    java = Step(
        "java",
        partial(_java, workspace, libraries, api, backend, wants_demo),
        {
            "workspace": workspace,
            "ABIs": abis,
            "library": [api, backend],
            "demo": demo_inputs(build) if wants_demo else None,
        },
        needs=[*libraries.targets, *(export_names(build) if wants_demo else ())],
        containers=workspace.containers,
        publish="library" in build.recipe.artifacts,
    )
    signing = Step("sign", partial(_sign, abis), {"ABIs": abis}, needs=["java"], containers=[sign.JDK, TOOLS])
    return [java, maven_step(build, "tensorflow-inference", AAR, abis), *([signing] if wants_demo else [])]


def _render(build: Build, libraries: Libraries) -> dict[str, str]:
    files = app_workspace(build, libraries).rendered if build.recipe.library.jni else {}
    return {f"java/{name}": text for name, text in files.items()}


def _java(
    workspace: Workspace, libraries: Libraries, api: str, backend: str, wants_demo: bool, work: Work
) -> Record:
    demo, reasons = None, ["it uses TensorFlow's Java classes, which `api: minimal` leaves out"]
    if wants_demo and api == "full":
        demo, reasons = first_classifier(work)
    why = "; ".join(reasons) or "the recipe has no model"
    notes = [f"there is no {APK}, since {why}"] if wants_demo and not demo else []
    files = {target.abi: work.results[name].dist / LIBRARY for name, target in libraries.targets.items()}
    assets = demo.assets if demo else {}
    gpu = bool(vendor_libraries(libraries))
    checks = build_app(work.shop, workspace, files, assets, work.out, gpu, api, backend)
    for name in (JAR, AAR):
        shutil.move(work.out / name, work.dist)
    return {"evidence": "built", "checks": checks, "notes": notes, "warnings": demo.warnings if demo else []}


def _sign(abis: Sequence[str], work: Work) -> Record:
    unsigned = work.results["java"].path / UNSIGNED
    if not unsigned.exists():
        return {}
    sign.sign(work.shop, unsigned, sign.debug_key(work.shop), Destination(work.dist / APK))
    return {
        "checks": [*check_package(work.dist / APK, abis, [LIBRARY]), f"apksigner verifies {APK}"],
        "notes": [f"{APK} is signed with Bazel's public debug key; `opkiln sign` uses your own"],
    }


# opkiln's tests cannot download the NDK, and a stand-in for it is no evidence.
PLATFORM = Platform(
    toolchain=android_toolchain,
    evidence=lambda _: "rendered",
    verify=_verify,
    prepare=ndk_steps,
    package=_package,
    render=_render,
    preflight=preflight,
    inspect=_inspect,
    package_flex=flex.aar_steps,
    check_device=check_device,
)
