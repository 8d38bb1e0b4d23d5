"""The files around a library in a framework and in a dSYM: headers, module map, plists, privacy manifest."""

import plistlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from opkiln.platforms.apple.systems import DEVICE, NAME, System

_MODULE_MAP = f"""framework module {NAME} {{
  umbrella header "{NAME}.h"
  export *
  module * {{ export * }}
}}
"""
_CHANGED = "/* opkiln has changed the #include lines of this file, so that they work in a framework. */\n"


def framework_files(
    system: System, oldest: str, version: str, includes: Iterable[Path], reasons: Mapping[str, str]
) -> dict[str, bytes]:
    """All but the binary, by path. `includes` are folders of headers; `reasons` are by privacy category."""
    information = {
        **_bundle("org.opkiln.TensorFlowInference", "FMWK", version),
        "CFBundleExecutable": NAME,
        "CFBundleName": NAME,
        "CFBundleSupportedPlatforms": [system.bundle_platform],
        # The App Store refuses a framework whose binary asks for a later system than this does.
        "MinimumOSVersion": oldest,
        "UIDeviceFamily": [1, 2],
    }
    if system == DEVICE:
        information["UIRequiredDeviceCapabilities"] = ["arm64"]
    privacy = {
        "NSPrivacyTracking": False,
        "NSPrivacyTrackingDomains": [],
        "NSPrivacyCollectedDataTypes": [],
        "NSPrivacyAccessedAPITypes": [
            {"NSPrivacyAccessedAPIType": category, "NSPrivacyAccessedAPITypeReasons": [code]}
            for category, code in reasons.items()
        ],
    }
    return {
        **{f"Headers/{name}": text.encode() for name, text in headers(includes).items()},
        "Modules/module.modulemap": _MODULE_MAP.encode(),
        "Info.plist": plistlib.dumps(information),
        "PrivacyInfo.xcprivacy": plistlib.dumps(privacy),
    }


def headers(includes: Iterable[Path]) -> dict[str, str]:
    """The framework's headers, by path. They name each other through it, since an app searches no other."""
    found = {}
    for folder in includes:
        for path in folder.rglob("*.h"):
            text, changes = re.subn(
                r'^#include "([^"]+)"', rf"#include <{NAME}/\1>", path.read_text("utf-8"), flags=re.MULTILINE
            )
            found[str(path.relative_to(folder))] = _CHANGED + text if changes else text
    return found | {f"{NAME}.h": "".join(f"#include <{NAME}/{name}>\n" for name in sorted(found))}


def dsym_information(version: str) -> bytes:
    return plistlib.dumps(_bundle(f"com.apple.xcode.dsym.org.opkiln.{NAME}", "dSYM", version))


def bundle_version(version: str) -> str:
    """A release's version as Apple takes one: up to three numbers."""
    return ".".join(re.findall(r"[0-9]+", version)[:3]) or "1"


def _bundle(identifier: str, kind: str, version: str) -> dict[str, object]:
    return {
        "CFBundleDevelopmentRegion": "en",
        "CFBundleIdentifier": identifier,
        "CFBundleInfoDictionaryVersion": "6.0",
        "CFBundlePackageType": kind,
        "CFBundleShortVersionString": bundle_version(version),
        "CFBundleVersion": bundle_version(version),
    }
