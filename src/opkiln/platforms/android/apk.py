"""Will Android load these native libraries, and will Google Play take the APK or AAR that holds them?"""

import struct
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

from opkiln.errors import BuildError
from opkiln.platforms.android.abis import ABIS, Abi
from opkiln.platforms.elf import ElfFacts, facts_of

PAGE = {32: 4096, 64: 16384}
"""The largest memory page of any device, by the ABI's width."""

SYSTEM_LIBRARIES = frozenset(
    f"lib{name}.so"
    for name in (
        *("c", "dl", "m", "z", "stdc++", "log", "android", "jnigraphics", "mediandk"),
        *("EGL", "GLESv1_CM", "GLESv2", "GLESv3", "OpenMAXAL", "OpenSLES"),
    )
)
"""What an app may link on every device from API level 21 on."""

_PACKED_RELOCATIONS = (0x60000001, 0x60000002)  # SHT_ANDROID_REL and _RELA, which pyelftools does not name.
_USE_AN_NDK = "build it with a real NDK: unset ANDROID_NDK_HOME to use the pinned one"


def check_library(
    name: str, data: bytes, abi: Abi | str, beside: Collection[str] = (), *, api_level: int | None = None
) -> list[str]:
    """Check that Android loads a library, and return the checks. With `api_level`, on that level too."""
    abi = ABIS[abi] if isinstance(abi, str) else abi
    elf = facts_of(name, data)
    _check_machine(name, elf, abi)
    _check_dynamic(name, elf, beside)
    if api_level is not None:
        _check_api_level(name, elf, api_level)
    checks = [f"{abi.name}: {Path(name).name} is for Android, and finds {', '.join(elf.needed)} there"]
    if abi.bits == 64:
        if elf.alignment < PAGE[64]:
            raise BuildError(
                f"{name} has a segment aligned to {elf.alignment} bytes; "
                f"64-bit devices and Google Play need 16 KB",
                mend="link it with -Wl,-z,max-page-size=16384",
            )
        checks.append(f"{abi.name}: {Path(name).name} is aligned for 16 KB pages")
    return checks


def check_package(path: Path, abis: Sequence[str], libraries: Sequence[str]) -> list[str]:
    """An APK or AAR holds exactly `abis`, each with at least `libraries`. Returns the checks passed."""
    is_apk = path.suffix != ".aar"
    top = "lib" if is_apk else "jni"
    try:
        with zipfile.ZipFile(path) as archive:
            held: dict[str, dict[str, zipfile.ZipInfo]] = {}
            for entry in archive.infolist():
                parts = entry.filename.split("/")
                if len(parts) == 3 and parts[0] == top and parts[2].endswith(".so"):
                    held.setdefault(parts[1], {})[parts[2]] = entry
            _check_presence(path.name, held, abis, libraries)
            for abi, entries in held.items():
                for entry in entries.values():
                    check_library(f"{path.name}: {entry.filename}", archive.read(entry), abi, entries)
                    if is_apk:
                        _check_offset(path, entry, PAGE[ABIS[abi].bits])
    except zipfile.BadZipFile as error:
        raise BuildError(f"{path.name} is not a whole zip file ({error})", mend="build it again") from None
    checks = [f"{path.name} holds {', '.join(libraries)} and all that is needed for {', '.join(abis)}"]
    if is_apk and any(ABIS[abi].bits == 64 for abi in abis):
        checks.append(f"the 64-bit libraries in {path.name} load with 16 KB pages")
    return checks


def store_warnings(abis: Collection[str]) -> list[str]:
    """What Google Play would say to an app with just these ABIs."""
    if "armeabi-v7a" not in abis or "arm64-v8a" in abis:
        return []
    lack = "no 64-bit ARM ABI" if any(ABIS[abi].bits == 64 for abi in abis) else "no 64-bit ABI"
    return [
        f"the recipe has {lack}: the Google Play Store refuses 32-bit code without its 64-bit counterpart, "
        "and 64-bit-only phones cannot install it. Add android-arm64-v8a to `targets`"
    ]


def _check_machine(name: str, elf: ElfFacts, abi: Abi) -> None:
    if (elf.is_shared, elf.machine, elf.bits) != (True, abi.machine, abi.bits):
        found = f"a {elf.bits}-bit {elf.machine} {'library' if elf.is_shared else 'program'}"
        raise BuildError(f"{name} is {found}, not a library for {abi.name}", mend="check the target's flags")
    if abi.machine == "EM_ARM" and elf.hard_float:
        raise BuildError(
            f"{name} passes floats in VFP registers, and {abi.name} passes them in integer ones",
            mend="compile it with -mfloat-abi=softfp",
        )


def _check_dynamic(name: str, elf: ElfFacts, beside: Collection[str]) -> None:
    needed = elf.needed
    if "libc.so" not in needed:
        linked = "is linked against glibc" if "libc.so.6" in needed else "does not link Android's libc.so"
        raise BuildError(f"{name} {linked}, so it is not an Android library", mend=_USE_AN_NDK)
    if missing := [library for library in needed if library not in SYSTEM_LIBRARIES | set(beside)]:
        raise BuildError(
            f"{name} needs {', '.join(missing)}, which neither Android nor the app provides",
            mend="link it statically, or package it for the same ABI",
        )
    if elf.relocates_text:
        raise BuildError(f"{name} has text relocations, which Android refuses", mend="compile it with -fPIC")


def _check_api_level(name: str, elf: ElfFacts, api_level: int) -> None:
    linked = elf.android_api_level
    if linked is None:
        raise BuildError(f"{name} lacks the note that an NDK leaves in a library", mend=_USE_AN_NDK)
    if linked > api_level:
        raise BuildError(
            f"{name} was linked for API level {linked}, above the target's {api_level}",
            mend="raise the target's api_level",
        )
    used = [
        ("only a GNU hash table", 23, "SHT_HASH" not in elf.kinds),
        ("packed relocations", 23, not elf.kinds.isdisjoint(_PACKED_RELOCATIONS)),
        ("ELF thread-local storage", 29, "PT_TLS" in elf.kinds),
        ("RELR relocations", 30, "SHT_RELR" in elf.kinds),
    ]
    for feature, since, is_used in used:
        if is_used and api_level < since:
            raise BuildError(
                f"{name} has {feature}, which Android loads only from API level {since} on",
                mend=f"remove the flag that asks for it, or raise the target's api_level from {api_level}",
            )


def _check_presence(
    name: str, held: dict[str, dict[str, zipfile.ZipInfo]], abis: Sequence[str], libraries: Sequence[str]
) -> None:
    """Require each ABI's folder to be complete, since Android picks one and looks in no other."""
    if strays := sorted(set(held) - set(abis)):
        raise BuildError(
            f"{name} holds libraries for {', '.join(strays)}, which it was not built for",
            mend="leave that ABI out, or build every library for it",
        )
    wanted = {*libraries, *(library for entries in held.values() for library in entries)}
    for abi in abis:
        if missing := sorted(wanted - set(held.get(abi, ()))):
            raise BuildError(
                f"{name} lacks {', '.join(missing)} for {abi}, so the app would throw UnsatisfiedLinkError",
                mend="build and package every library for every ABI",
            )


def _check_offset(path: Path, entry: zipfile.ZipInfo, page: int) -> None:
    """Require a stored library to start on a page, since it is mapped straight from the APK."""
    if entry.compress_type != zipfile.ZIP_STORED:
        return
    with path.open("rb") as file:
        file.seek(entry.header_offset + 26)
        offset = entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    if offset % page:
        raise BuildError(
            f"{entry.filename} starts at byte {offset} of {path.name}, not on a {page // 1024} KB boundary",
            mend=f"run `zipalign {page}` before signing",
        )
