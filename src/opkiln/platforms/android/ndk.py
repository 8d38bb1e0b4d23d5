"""Choose a build's NDK: the pinned one, or the user's own through ANDROID_NDK_HOME."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.catalogue.reader import decode
from opkiln.containers.terms import require_acceptance
from opkiln.errors import InputError
from opkiln.workshop import Workshop

NDK_VARIABLE = "ANDROID_NDK_HOME"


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


def _own_home() -> Path | None:
    home = os.environ.get(NDK_VARIABLE, "").strip()
    return Path(home).expanduser().resolve() if home else None


@dataclass(frozen=True)
class NdkChoice:
    pinned: str
    """The container to use when the user names no NDK."""
    oldest: int
    newest: int
    purpose: str = "opkiln's own build of TensorFlow"
    own: Path | None = field(default_factory=_own_home)

    @property
    def containers(self) -> list[str]:
        return [] if self.own else [self.pinned]

    def preflight(self, shop: Workshop) -> None:
        """Refuse a wrong NDK or an unaccepted licence, without fetching anything."""
        if self.own:
            self.read(self.own)
        else:
            require_acceptance(shop.catalogue.container(self.pinned), shop.settings)

    def chosen(self, shop: Workshop) -> Ndk:
        return self.read(self.own or shop.tree(self.pinned).path)

    def read(self, home: Path) -> Ndk:
        """The NDK in `home`, if the revision that it states suits, whatever its folder's name."""
        mend = (
            f"point {NDK_VARIABLE} at a folder such as ndk/{self.newest}.*, or unset it to use the pinned NDK"
        )
        properties = home / "source.properties"
        if not properties.is_file():
            cause = "has no source.properties: it is not an NDK of r11 or later"
            raise InputError(f"{home} {cause if home.is_dir() else 'is not a folder'}", mend=mend)
        text = decode(properties.read_bytes(), str(properties))
        stated = re.search(r"^\s*Pkg\.Revision\s*=\s*(\d{1,3}\.1?\d\.\d+\S*)", text, re.MULTILINE)
        if not stated:
            raise InputError(
                "it states no Pkg.Revision such as 27.2.12479018", where=str(properties), mend=mend
            )
        ndk = Ndk(home, stated[1])
        if not self.oldest <= ndk.major <= self.newest:
            supported = (
                f"r{self.oldest}" if self.oldest == self.newest else f"r{self.oldest} to r{self.newest}"
            )
            raise InputError(
                f"this is NDK {ndk.name} ({ndk.revision}), and {self.purpose} needs NDK {supported}",
                where=f"{properties}:{text.count(chr(10), 0, stated.start(1)) + 1}",
                mend=mend,
            )
        return ndk
