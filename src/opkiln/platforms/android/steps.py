"""The steps that follow an Android library: inspect it, wrap it for Java and Gradle, and sign the demo."""

import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from opkiln.catalogue.android import abi_of
from opkiln.catalogue.project import Build
from opkiln.platforms.android import sign
from opkiln.platforms.android.apk import check_library, check_package, store_warnings
from opkiln.platforms.android.app import AAR, JAR, LIBRARY, OVERLAY, TOOLS, UNSIGNED, App
from opkiln.platforms.android.ndk import api_level_of
from opkiln.platforms.demo_assets import demo_inputs, first_classifier
from opkiln.resources import code
from opkiln.steps.exports import export_name
from opkiln.steps.step import Record, Step, Work

APK, UNIVERSAL = "demo.apk", "universal"
_NOT_RUN = "nothing has run on Android: install the demo, or build a Linux target to run the same kernels"


def single_abi_targets(build: Build) -> list[str]:
    """The recipe's Android targets that compile a library."""
    targets = [build.catalogue.target(name) for name in build.recipe.targets]
    return [target.name for target in targets if target.os == "android" and target.driver != UNIVERSAL]


def inspect_step(build: Build) -> Step:
    abis = sorted({abi_of(build.catalogue.target(name)).name for name in single_abi_targets(build)})
    abi, api_level = abi_of(build.target), api_level_of(build.target)
    notes = [
        _NOT_RUN,
        *([] if build.recipe.library.jni else ["with `jni: false` there is no jar, AAR or demo"]),
    ]

    def run(work: Work) -> Record:
        data = (work.results["library"].dist / LIBRARY).read_bytes()
        checks = check_library(LIBRARY, data, abi, api_level=api_level)
        return {"evidence": "built", "checks": checks, "warnings": store_warnings(abis), "notes": notes}

    inputs = {
        "target": [abi.name, api_level],
        "recipe": [abis, notes],
        "opkiln": _code("platforms/android/apk.py"),
    }
    return Step("inspect", run, lambda _: inputs, needs=["library"])


def app_steps(build: Build, app: App, libraries: Mapping[str, str]) -> list[Step]:
    """`libraries` names, by ABI, the earlier result that holds its library."""
    wants_demo = "demo" in build.recipe.artifacts
    exports = [export_name(model) for model in build.recipe.models] if wants_demo else []
    java = Step(
        "java",
        partial(_java, app, libraries, wants_demo),
        inputs=lambda _: {
            "app": [vars(app), list(libraries), wants_demo],
            "demo": demo_inputs(build) if wants_demo else None,
            "Bazel files": OVERLAY,
            "opkiln": _code(
                "platforms/android/app.py",
                "platforms/demo_assets.py",
                "platforms/android/apk.py",
                "platforms/android/jni.py",
            ),
        },
        needs=[*libraries.values(), *exports],
        containers=app.containers,
        publish="library" in build.recipe.artifacts,
    )
    signing = Step(
        "sign",
        partial(_sign, list(libraries)),
        inputs=lambda _: {"opkiln": _code("platforms/android/sign.py", "platforms/android/apk.py")},
        needs=["java"],
        containers=[sign.JDK, TOOLS],
    )
    return [java, signing] if wants_demo else [java]


def _code(*names: str) -> list[Path]:
    return code("platforms/android/steps.py", *names)


def _java(app: App, libraries: Mapping[str, str], wants_demo: bool, work: Work) -> Record:
    demo, reasons = first_classifier(work.build, work.results) if wants_demo else (None, [])
    why = "; ".join(reasons) or "the recipe has no model"
    notes = [f"there is no {APK}, since {why}"] if wants_demo and not demo else []
    files = {abi: work.results[result].dist / LIBRARY for abi, result in libraries.items()}
    checks = app.build(work.shop, files, demo.assets if demo else {}, work.out)
    for name in (JAR, AAR):
        shutil.move(work.out / name, work.dist)
    return {"evidence": "built", "checks": checks, "notes": notes, "warnings": demo.warnings if demo else []}


def _sign(abis: Sequence[str], work: Work) -> Record:
    unsigned = work.results["java"].path / UNSIGNED
    if not unsigned.exists():
        return {}
    sign.sign(work.shop, unsigned, sign.debug_key(work.shop), work.dist / APK)
    return {
        "checks": [*check_package(work.dist / APK, abis, [LIBRARY]), f"apksigner verifies {APK}"],
        "notes": [f"{APK} is signed with Bazel's public debug key; `opkiln sign` uses your own"],
    }
