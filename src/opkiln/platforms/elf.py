"""Is this shared library one that the target can load, with the entry points that apps call?"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import E_FLAGS
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from opkiln.errors import BuildError, some


@dataclass(frozen=True)
class Abi:
    machine: str
    """As pyelftools names it: EM_ARM, EM_AARCH64, EM_X86_64."""
    needed: tuple[str, ...]
    """The only libraries that every such device has."""
    hard_float: bool | None = None
    """On 32-bit ARM, whether floats are passed in VFP registers."""


@dataclass(frozen=True)
class Facts:
    machine: str
    is_shared: bool
    hard_float: bool
    needed: tuple[str, ...]
    exports: frozenset[str]
    relocates_text: bool
    alignment: int
    """The least alignment of a loaded segment: the largest page size that the library works with."""


def read_facts(library: Path) -> Facts:
    try:
        with library.open("rb") as file:
            elf = ELFFile(file)
            dynamic, symbols = elf.get_section_by_name(".dynamic"), elf.get_section_by_name(".dynsym")
            if not isinstance(dynamic, DynamicSection) or not isinstance(symbols, SymbolTableSection):
                raise ELFError("it has no dynamic symbols")
            tags = list(dynamic.iter_tags())
            return Facts(
                machine=elf["e_machine"],
                is_shared=elf["e_type"] == "ET_DYN",
                hard_float=bool(elf["e_flags"] & E_FLAGS.EF_ARM_ABI_FLOAT_HARD),
                needed=tuple(vars(tag)["needed"] for tag in tags if tag["d_tag"] == "DT_NEEDED"),
                exports=frozenset(
                    symbol.name
                    for symbol in symbols.iter_symbols()
                    if symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")
                    and symbol["st_info"]["bind"] != "STB_LOCAL"
                ),
                relocates_text=any(tag["d_tag"] == "DT_TEXTREL" for tag in tags),
                alignment=min((segment["p_align"] for segment in elf.iter_segments("PT_LOAD")), default=0),
            )
    except (ELFError, ConstructError, OverflowError, ValueError) as error:
        raise BuildError(f"{library.name} is not a whole ELF shared library: {error}") from None


def verify_elf(library: Path, abi: Abi, required: Collection[str], allowed: Sequence[str]) -> list[str]:
    """It must export all of `required`, and only what a pattern in `allowed` fits. Returns the checks."""
    facts = read_facts(library)
    strays = {name for name in facts.exports if not any(fnmatchcase(name, pattern) for pattern in allowed)}
    floats = {True: "hard", False: "soft"}
    problems = []
    if not facts.is_shared:
        problems.append("it is not a shared library")
    if facts.machine != abi.machine:
        problems.append(f"its machine is {facts.machine}, not {abi.machine}")
    elif abi.hard_float is not None and facts.hard_float != abi.hard_float:
        problems.append(f"its float ABI is {floats[facts.hard_float]}, not {floats[abi.hard_float]}")
    if foreign := set(facts.needed) - set(abi.needed):
        problems.append(f"it needs {some(foreign)}, which the target may lack")
    if facts.relocates_text:
        problems.append("it has text relocations")
    if missing := set(required) - facts.exports:
        problems.append(f"it does not export {some(missing)}")
    if strays:
        problems.append(f"it also exports {some(strays)}")
    if problems:
        raise BuildError(f"{library.name} fails verification: {'; '.join(problems)}")
    float_abi = "" if abi.hard_float is None else f", {floats[abi.hard_float]}-float ABI"
    return [
        f"ELF machine {facts.machine}{float_abi}",
        f"needs only {', '.join(facts.needed)}",
        f"exports all {len(required)} entry points, and nothing outside {' '.join(allowed)}",
    ]
