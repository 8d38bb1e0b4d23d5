"""Is this Mach-O library one that the target can load, with the entry points that apps call?"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from opkiln.errors import BuildError, some
from opkiln.platforms.apple.imports import IMPORTS, LIBSYSTEM
from opkiln.platforms.apple.macho import MachOFacts, read_macho
from opkiln.platforms.apple.systems import System, dotted, latest, numbers
from opkiln.platforms.entry_points import export_check, export_problems, needed_problems, refuse
from opkiln.steps.inputs import Data

#: The instruction `mrs Xn, cntvct_el0`. qemu allows it, so no proof would notice.
_READS_VIRTUAL_COUNTER, _ANY_REGISTER = 0xD53BE040, 0xFFFFFFE0
_OBJECT = re.compile(r"^\[ *(\d+)\] (\S+)", re.MULTILINE)
_ZEROS = re.compile(r"^0x(\w+)\t0x(\w+)\t__DATA\t(?:__bss|__common|__thread_bss)$", re.MULTILINE)
_SYMBOL = re.compile(r"^0x(\w+)\t0x(\w+)\t\[ *(\d+)\] (?!literal string|non-lazy-pointer)", re.MULTILINE)


@dataclass(frozen=True)
class MachONeeds:
    system: System
    oldest_version: str
    first_versions: Mapping[str, str]
    """Of each import that is allowed."""
    listed_in: Data = field(default=Data(IMPORTS))
    """The file that those come from, which is thus an input of every step that has these needs."""
    machine: str = "EM_AARCH64"

    @property
    def install_name(self) -> str:
        return f"@rpath/{self.system.library}"

    def verify(self, library: Path, required: Collection[str], allowed: Sequence[str]) -> list[str]:
        facts = read_macho(library)
        problems = self._problems(facts, facts.imports, [LIBSYSTEM])
        if not facts.is_library:
            problems.append("it is not a dynamic library")
        elif facts.install_name != self.install_name:
            problems.append(f"its install name is {facts.install_name}, not {self.install_name}")
        if facts.shares_definitions:
            problems.append("it has weak definitions, which an app's own could replace")
        refuse(library, problems + export_problems(facts.exports, required, allowed))
        newest = latest(self.system.first, *(self.first_versions[name] for name in facts.imports))
        return [
            f"Mach-O for arm64, platform {self.system.name}, from version {self.oldest_version}",
            f"install name {self.install_name}",
            f"needs only {LIBSYSTEM}; its {len(facts.imports)} imports are listed, and there from {newest}",
            export_check(required, allowed),
            "its ad hoc signature fits its bytes" if facts.signature else "unsigned, for Xcode to sign",
        ]

    def verify_program(self, program: Path, library: MachOFacts) -> None:
        """Check a program that links `library`."""
        facts = read_macho(program)
        imports = facts.imports - library.exports
        refuse(program, self._problems(facts, imports, [LIBSYSTEM, self.install_name]))

    def _problems(self, facts: MachOFacts, imports: frozenset[str], needed: Sequence[str]) -> list[str]:
        problems = []
        if not facts.is_arm64:
            problems.append("its code is not arm64")
        if facts.platform != self.system.number:
            problems.append(f"it is for platform {facts.platform}, and not for {self.system.name}")
        if facts.oldest_version != numbers(self.oldest_version):
            problems.append(f"it runs from version {dotted(facts.oldest_version)}, not {self.oldest_version}")
        problems += needed_problems(facts.needed, needed)
        if unlisted := (imports - self.first_versions.keys()) | facts.searched:
            problems.append(f"it imports {some(unlisted)}, and not from the list in {IMPORTS}")
        for name in sorted(imports & self.first_versions.keys()):
            if numbers(first := self.first_versions[name]) > numbers(self.oldest_version):
                problems.append(f"it imports {name}, which came in {first}, after {self.oldest_version}")
        if facts.writes_code:
            problems.append("it has a segment that is both written and executed")
        if not facts.is_aligned:
            problems.append("a table of its symbols is misaligned")
        if np.any(np.frombuffer(facts.code, "<u4") & _ANY_REGISTER == _READS_VIRTUAL_COUNTER):
            problems.append("it reads CNTVCT_EL0, which some versions of iOS trap")
        if facts.signature is False or (self.system.is_signed and not facts.signature):
            problems.append("it has no signature that fits its bytes")
        return problems

    def pieces(self, link_map: str) -> Iterator[tuple[str, int]]:
        objects = dict(_OBJECT.findall(link_map))
        zeros = [range(int(at, 16), int(at, 16) + int(size, 16)) for at, size in _ZEROS.findall(link_map)]
        # Functions that were folded into one share an address.
        symbols = {
            int(at, 16): (number, int(size, 16))
            for at, size, number in _SYMBOL.findall(link_map)
            if int(size, 16)
        }
        for at, (number, size) in symbols.items():
            if objects[number].endswith(".o") and not any(at in section for section in zeros):
                yield objects[number], size

    def refuse_imports(self, undefined: Sequence[str]) -> None:
        if undefined and all(re.fullmatch(r"[\w$]+", name) for name in undefined):
            raise BuildError(
                f"the library calls {some(set(undefined))}, which is neither in it nor in {IMPORTS}",
                mend=f"add the file that defines it, or, if libSystem has it, list it in your own {IMPORTS}",
            )
