"""Android's ABIs, and what an installed NDK says about itself. Shared by every driver that builds for it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from opkiln.catalogue.reader import decode
from opkiln.catalogue.target import Target
from opkiln.errors import InputError, suggest

NDK_VARIABLE = "ANDROID_NDK_HOME"


@dataclass(frozen=True)
class Abi:
    name: str
    machine: str
    """ELF's e_machine."""
    bits: int
    triple: str
    """What clang's --target takes, before the API level."""
    folder: str
    """Its folder in the NDK's sysroot."""


ABIS = {
    abi.name: abi
    for abi in (
        Abi("armeabi-v7a", "EM_ARM", 32, "armv7a-linux-androideabi", "arm-linux-androideabi"),
        Abi("arm64-v8a", "EM_AARCH64", 64, "aarch64-linux-android", "aarch64-linux-android"),
        Abi("x86_64", "EM_X86_64", 64, "x86_64-linux-android", "x86_64-linux-android"),
    )
}


def abi_of(target: Target) -> Abi:
    if target.abi not in ABIS:
        raise InputError(
            f'opkiln knows no Android ABI "{target.abi}"',
            where=target.where("abi"),
            mend=suggest(target.abi, ABIS),
        )
    return ABIS[target.abi]


@dataclass(frozen=True)
class Ndk:
    home: Path
    revision: str
    """As in source.properties, such as 27.2.12479018."""

    @property
    def major(self) -> int:
        return int(self.revision.split(".")[0])

    @property
    def name(self) -> str:
        """As Google names its releases: 27.0 is r27, and 27.2 is r27c."""
        minor = int(self.revision.split(".")[1])
        return f"r{self.major}{chr(ord('a') + minor) if minor else ''}"


def read_ndk(home: Path, *, oldest: int, newest: int, purpose: str) -> Ndk:
    """The NDK in `home`, if the revision that it states, whatever its folder's name, suits `purpose`."""
    mend = f"point {NDK_VARIABLE} at a folder such as ndk/{newest}.*, or unset it to use the pinned NDK"
    properties = home / "source.properties"
    if not properties.is_file():
        cause = "has no source.properties: it is not an NDK of r11 or later"
        raise InputError(f"{home} {cause if home.is_dir() else 'is not a folder'}", mend=mend)
    text = decode(properties.read_bytes(), str(properties))
    stated = re.search(r"^\s*Pkg\.Revision\s*=\s*(\d{1,3}\.1?\d\.\d+\S*)", text, re.MULTILINE)
    if not stated:
        raise InputError("it states no Pkg.Revision such as 27.2.12479018", where=str(properties), mend=mend)
    ndk = Ndk(home, stated[1])
    if not oldest <= ndk.major <= newest:
        supported = f"r{oldest}" if oldest == newest else f"r{oldest} to r{newest}"
        raise InputError(
            f"this is NDK {ndk.name} ({ndk.revision}), and {purpose} needs NDK {supported}",
            where=f"{properties}:{text.count(chr(10), 0, stated.start(1)) + 1}",
            mend=mend,
        )
    return ndk


def ndk_home() -> Path | None:
    """Where the user says that their own NDK is."""
    home = os.environ.get(NDK_VARIABLE, "").strip()
    return Path(home).expanduser().resolve() if home else None


def own_ndk(*, oldest: int, newest: int, purpose: str) -> Ndk | None:
    """The user's NDK, checked, or None when the pinned one is to be used."""
    home = ndk_home()
    return read_ndk(home, oldest=oldest, newest=newest, purpose=purpose) if home else None
