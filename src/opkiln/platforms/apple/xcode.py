"""The demo's Xcode project, and the link settings that any app needs."""

import json
import re

from opkiln.bazel.templates import render
from opkiln.catalogue.project import Build

NAME = "Demo"
PREBUILT = "tensorflow"
"""The folder, beside the project, of a runtime built from source."""

Settings = dict[str, str | list[str]]


def link_settings(build: Build) -> Settings:
    """The settings that link TensorFlow into an app's own target.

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
    settings = link_settings(build)
    frameworks = [word for name in ("CoreGraphics", "Foundation", "UIKit") for word in ("-framework", name)]
    return render(
        "demos/ios/project.pbxproj.tmpl",
        settings=settings | {"OTHER_LDFLAGS": [*settings["OTHER_LDFLAGS"], *frameworks]},
        bundle_id=build.recipe.app_id.replace("_", "-"),  # A bundle id has no underscores.
        deployment_target=build.recipe.ios.deployment_target,
        quoted=lambda text: text if re.fullmatch(r"[\w.]+", text, re.ASCII) else json.dumps(text),
    )
