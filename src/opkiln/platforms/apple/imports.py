"""What a library may take from libSystem: toolchains/apple/imports.yaml, and what is made from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from opkiln.catalogue.base import Document, Name, Section, matching
from opkiln.catalogue.ios import AppleVersion
from opkiln.catalogue.project import Catalogue
from opkiln.platforms.apple.systems import System

IMPORTS = "toolchains/apple/imports.yaml"
LIBSYSTEM = "/usr/lib/libSystem.B.dylib"
BINDER = "dyld_stub_binder"
"""The one import with no underscore before it."""

Symbol = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_$]*", "the name of a C function")]


class Group(Section):
    ios: AppleVersion
    """The first iOS that has them."""
    macos: AppleVersion = "11.0"
    """The first macOS for arm64 that has them."""
    as_in_glibc: tuple[Symbol, ...] = ()
    """Those for which the loader calls glibc's function of the same name."""
    translated: tuple[Symbol, ...] = ()
    """Those that need a stand-in of their own, in bazel/apple/loader."""


class Reason(Section):
    code: Name
    imports: tuple[Symbol, ...]


class ImportList(Document):
    imports: tuple[Group, ...]
    privacy: dict[Name, Reason] = Field(default_factory=dict)
    """By Apple's category, the imports that a privacy manifest must give a reason for."""


@dataclass(frozen=True)
class Imports:
    """The built-in list, and what the project's adds to it."""

    groups: Sequence[Group]
    privacy: Mapping[str, Reason]

    def first_versions(self, system: System) -> dict[str, str]:
        return {
            name: group.macos if system.name == "macos" else group.ios
            for group in self.groups
            for name in (*group.as_in_glibc, *group.translated)
        }

    def stub(self, system: System) -> str:
        """libSystem.tbd. The link knows no other system library, so it fails on any other import."""
        names = [name if name == BINDER else f"_{name}" for name in sorted(self.first_versions(system))]
        return (
            f"--- !tapi-tbd\ntbd-version: 4\ntargets: [arm64-{system.name}]\ninstall-name: {LIBSYSTEM}\n"
            f"exports:\n  - targets: [arm64-{system.name}]\n    symbols: {names}\n...\n"
        )

    def glibc_names(self) -> str:
        """The items of a C array, for the loader."""
        return "".join(f'"{name}",\n' for group in self.groups for name in group.as_in_glibc)

    def reasons(self, imported: Collection[str]) -> dict[str, str]:
        """The reason's code for each category that these imports fall in."""
        return {
            category: reason.code
            for category, reason in sorted(self.privacy.items())
            if any(name in imported for name in reason.imports)
        }


@lru_cache(maxsize=1)
def imports_of(catalogue: Catalogue) -> Imports:
    """The catalogue's lists. Like its other files, they are read once a command."""
    lists = [ImportList.load(path, catalogue.label(path)) for path in catalogue.layers(IMPORTS)]
    privacy = {category: reason for each in lists for category, reason in each.privacy.items()}
    return Imports([group for each in lists for group in each.imports], privacy)
