"""What one source file registers, defines and calls, read from its LLVM IR."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

_NAME = re.compile(r'@("[^"]+"|[\w.$]+)')
_DEFINITION = re.compile(
    r'^(?:define ([^@]*)@("[^"]+"|[\w.$]+)|@("[^"]+"|[\w.$]+) = ((?:\w+ )*))', re.MULTILINE
)
_RECORD = re.compile(r"opkiln_(kernel|op)_\d+E?$")
_KEY = re.compile(r'c"([^\\"]*)\\00')
_RUNS_ON_CPU = ", i8 1 }"
_NOT_DEFINED = ("external", "extern_weak", "available_externally")
_NOT_SHARED = ("internal", "private", "linkonce_odr", "appending")
_STANDARD = re.compile(
    r"llvm\.|_Z(T[VTIS]|T[hv]n?\d+_(n\d+_)?|GV)?(N[KVRO]*)?(St|10__cxxabiv1)|_Z[nd][wal]|_ZTI.$|__"
)


@dataclass
class Module:
    """One source file. Each set holds the shared symbols that something reaches without leaving the file."""

    ops: list[str] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    """Of every CPU kernel; `kernels` has those that were instantiated."""
    kernels: dict[str, set[str]] = field(default_factory=dict)
    startup: set[str] = field(default_factory=set)
    shared: dict[str, set[str]] = field(default_factory=dict)

    def unexamined(self) -> list[str]:
        """A key for each op that has no instantiated kernel."""
        examined = {_kind(key) for key in self.kernels}
        firsts = {_kind(key): key for key in sorted(self.keys, reverse=True)}
        return sorted(key for kind, key in firsts.items() if kind not in examined)

    def nearest(self, key: str) -> str:
        """The instantiated kernel of the same op that agrees with `key` on most dtypes, float first."""
        kin = sorted(other for other in self.kernels if _kind(other) == _kind(key))
        return max(kin, key=lambda other: len(set(other.split()) & set(key.split())))


def read_module(ir: str) -> Module:
    """Read LLVM IR that was compiled with the overlay's kernels/index.h."""
    module = Module()
    uses: dict[str, set[str]] = {}
    shared, kernels = set(), []
    for match in _DEFINITION.finditer(ir):
        name, linkage = match[2] or match[3], (match[1] if match[2] else match[4]).split()[:1]
        if set(linkage) & set(_NOT_DEFINED):
            continue
        body = ir[match.end() : ir.index("\n}\n" if match[2] else "\n", match.end())]
        if record := _RECORD.search(name):
            key = _KEY.findall(body)[0]
            if record[1] == "op":
                module.ops.append(key)
            elif _RUNS_ON_CPU in body:
                module.keys.add(key)
                kernels += [] if "ptr null" in body else [(key, name)]
        uses[name] = set(_NAME.findall(body if ' c"' not in body else re.sub(r' c"[^"]*"', "", body)))
        if not set(linkage) & set(_NOT_SHARED):
            shared.add(name)

    def reach(root: str) -> set[str]:
        seen = closure(uses.get(root, ()), lambda name: () if name in shared else uses.get(name, ()))
        return {name for name in seen if (name in shared or name not in uses) and not _STANDARD.match(name)}

    for key, name in kernels:
        module.kernels.setdefault(key, set()).update(reach(name))
    module.startup = reach("llvm.global_ctors")
    module.shared = {name: reach(name) for name in shared}
    return module


def closure(roots: Iterable[str], successors: Callable[[str], Iterable[str]]) -> set[str]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        for name in successors(pending.pop()):
            if name not in seen:
                seen.add(name)
                pending.append(name)
    return seen


def _kind(key: str) -> str:
    """A key without its dtypes."""
    return re.sub(r"=\d+", "", key)
