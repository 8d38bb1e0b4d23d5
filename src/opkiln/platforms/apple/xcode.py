"""The demo's Xcode project, and the link settings that any app needs."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from opkiln.catalogue.project import Build

NAME = "Demo"
PREBUILT = "tensorflow"
"""The folder, beside the project, of a runtime built from source."""

Settings = dict[str, str | list[str]]

_FILES = {
    "Demo/main.mm": "sourcecode.cpp.objcpp",
    "Demo/Info.plist": "text.plist.xml",
    "Core/classifier.cc": "sourcecode.cpp.cpp",
    "Core/classifier.h": "sourcecode.c.h",
    "Core/model.cc": "sourcecode.cpp.cpp",
    "Core/model.h": "sourcecode.c.h",
    "Model": "folder",
}


def link_settings(build: Build) -> Settings:
    """For the app's own target.

    Kernels and the session factory register themselves from static initialisers that nothing refers to, so
    the final link drops them unless it force-loads the archive. -all_load would also take protobuf twice.
    """
    if build.recipe.ios.runtime == "pod" and build.release.ios:
        folder = f"$(SRCROOT)/Pods/{build.release.ios.pod}/Frameworks/tensorflow_experimental.framework"
        archive, protobuf = f"{folder}/tensorflow_experimental", "-lprotobuf_experimental"
        headers = [f"{folder}/Headers", f"{folder}/Headers/third_party/eigen3"]
    else:
        folder = f"$(SRCROOT)/{PREBUILT}/lib"
        archive, protobuf = f"{folder}/libtensorflow-core.a", "-lprotobuf"
        headers = [f"$(SRCROOT)/{PREBUILT}/include"]
    return {
        "OTHER_LDFLAGS": [
            *("$(inherited)", "-force_load", f'"{archive}"'),
            *(protobuf, "-lc++", "-lz", "-framework", "Accelerate"),
        ],
        "LIBRARY_SEARCH_PATHS": ["$(inherited)", f'"{folder}"'],
        "HEADER_SEARCH_PATHS": ["$(inherited)", *(f'"{path}"' for path in headers)],
        "CLANG_CXX_LANGUAGE_STANDARD": "gnu++11",
        "CLANG_CXX_LIBRARY": "libc++",
        "ENABLE_BITCODE": "NO",
        # The archive's arm64 code is for devices. The simulator gets its x86_64 code.
        "EXCLUDED_ARCHS[sdk=iphonesimulator*]": "arm64",
    }


def xcconfig(build: Build) -> str:
    lines = [
        "// TensorFlow's build settings. Apply them to the app's own target, not to a library that it links."
    ]
    for key, value in link_settings(build).items():
        lines.append(f"{key} = {value if isinstance(value, str) else ' '.join(value)}")
    return "\n".join(lines) + "\n"


def project(build: Build) -> str:
    """The text of project.pbxproj."""
    objects: dict[str, dict[str, object]] = {}

    def add(isa: str, key: str = "", **fields: object) -> str:
        identifier = hashlib.sha256(f"{isa} {key}".encode()).hexdigest()[:24].upper()
        objects[identifier] = {"isa": isa, **fields}
        return identifier

    def phase(isa: str, paths: list[str]) -> str:
        members = [add("PBXBuildFile", path, fileRef=files[path]) for path in paths]
        return add(isa, files=members, buildActionMask=str(2**31 - 1), runOnlyForDeploymentPostprocessing="0")

    def configurations(owner: str, settings: Settings) -> str:
        each = [
            add("XCBuildConfiguration", owner + name, name=name, buildSettings=settings)
            for name in ("Debug", "Release")
        ]
        return add("XCConfigurationList", owner, buildConfigurations=each, defaultConfigurationName="Release")

    files = {
        path: add(
            "PBXFileReference",
            path,
            name=PurePosixPath(path).name,
            path=path,
            lastKnownFileType=kind,
            sourceTree="SOURCE_ROOT",
        )
        for path, kind in _FILES.items()
    }
    app = add(
        "PBXFileReference",
        path=f"{NAME}.app",
        explicitFileType="wrapper.application",
        sourceTree="BUILT_PRODUCTS_DIR",
    )
    products = add("PBXGroup", "products", name="Products", children=[app], sourceTree="<group>")
    target = add(
        "PBXNativeTarget",
        name=NAME,
        productName=NAME,
        productType="com.apple.product-type.application",
        productReference=app,
        buildConfigurationList=configurations("app", _app_settings(build)),
        buildPhases=[
            phase("PBXSourcesBuildPhase", [path for path in files if path.endswith((".cc", ".mm"))]),
            phase("PBXFrameworksBuildPhase", []),
            phase("PBXResourcesBuildPhase", ["Model"]),
        ],
        buildRules=[],
        dependencies=[],
    )
    root = add(
        "PBXProject",
        attributes={},
        buildConfigurationList=configurations("project", _project_settings(build)),
        compatibilityVersion="Xcode 3.2",
        developmentRegion="en",
        knownRegions=["en", "Base"],
        mainGroup=add("PBXGroup", children=[*files.values(), products], sourceTree="<group>"),
        productRefGroup=products,
        projectDirPath="",
        projectRoot="",
        targets=[target],
    )
    whole = {
        "archiveVersion": "1",
        "classes": {},
        "objectVersion": "46",
        "objects": objects,
        "rootObject": root,
    }
    return f"// !$*UTF8*$!\n{_openstep(whole)}\n"


def _project_settings(build: Build) -> Settings:
    return {
        "ALWAYS_SEARCH_USER_PATHS": "NO",
        "CLANG_ENABLE_OBJC_ARC": "YES",
        "ENABLE_USER_SCRIPT_SANDBOXING": "NO",  # It would stop the scripts that CocoaPods adds.
        "IPHONEOS_DEPLOYMENT_TARGET": build.recipe.ios.deployment_target,
        "SDKROOT": "iphoneos",
        "TARGETED_DEVICE_FAMILY": "1,2",
    }


def _app_settings(build: Build) -> Settings:
    settings = link_settings(build)
    frameworks = [word for name in ("CoreGraphics", "Foundation", "UIKit") for word in ("-framework", name)]
    return settings | {
        "OTHER_LDFLAGS": [*settings["OTHER_LDFLAGS"], *frameworks],
        "INFOPLIST_FILE": "Demo/Info.plist",
        "PRODUCT_BUNDLE_IDENTIFIER": build.recipe.app_id.replace("_", "-"),  # A bundle id has no underscores.
        "PRODUCT_NAME": "$(TARGET_NAME)",
    }


def _openstep(value: object, depth: int = 0) -> str:
    """The old property list syntax, which Xcode writes and every tool for its projects reads."""
    if isinstance(value, Mapping):
        brackets, items = "{}", [f"{_openstep(k)} = {_openstep(v, depth + 1)};" for k, v in value.items()]
    elif isinstance(value, list):
        brackets, items = "()", [f"{_openstep(item, depth + 1)}," for item in value]
    else:
        return str(value) if re.fullmatch(r"[\w.]+", str(value), re.ASCII) else json.dumps(value)
    tabs = "\t" * depth
    return ("\n" + "".join(f"{tabs}\t{item}\n" for item in items) + tabs).join(brackets)
