"""Work out, from the LLVM IR of every portable source file, which files each kernel needs.

Includes do not tell: a functor is declared in one header and instantiated, a dtype or a rank at a time, in
files that nothing includes. So this follows symbols, from each registration to the files that define them.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opkiln.drivers.slim.selection import macro_name
from opkiln.graphs.tensors import dtype_name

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
#: These may stay undefined: a thread-local's initialiser, and the hook in bazel/kernels/key.h.
_WEAK = re.compile("_ZTH|_ZN6opkiln4Wrap")

#: C++ types as they are demangled on ARMv7, with their TF_CALL_ suffixes.
_TYPES = {
    "std::__1::complex<float>": "complex64",
    "std::__1::complex<double>": "complex128",
    "Eigen::half": "half",
    "Eigen::bfloat16": "bfloat16",
    "Eigen::QInt8": "qint8",
    "Eigen::QUInt8": "quint8",
    "Eigen::QInt16": "qint16",
    "Eigen::QUInt16": "quint16",
    "Eigen::QInt32": "qint32",
    "ml_dtypes::float8_internal::float8_e4m3fn": "float8_e4m3fn",
    "ml_dtypes::float8_internal::float8_e5m2": "float8_e5m2",
    "tensorflow::ResourceHandle": "resource",
    "tensorflow::Variant": "variant",
    "tsl::tstring": "tstring",
    "bool": "bool",
    "double": "double",
    "float": "float",
    "signed char": "int8",
    "short": "int16",
    "int": "int32",
    "long long": "int64",
    "unsigned char": "uint8",
    "unsigned short": "uint16",
    "unsigned int": "uint32",
    "unsigned long long": "uint64",
}
_TYPE_ARGUMENT = re.compile(f"(?:<|, )({'|'.join(map(re.escape, _TYPES))})(?=[,>])")
#: A file that defines its templates for this many dtypes is worth narrowing to those in use.
_MANY_DTYPES = 4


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
    """`ir` was compiled with bazel/kernels/index.h."""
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
        seen = _closure(uses.get(root, ()), lambda name: () if name in shared else uses.get(name, ()))
        return {name for name in seen if (name in shared or name not in uses) and not _STANDARD.match(name)}

    for key, name in kernels:
        module.kernels.setdefault(key, set()).update(reach(name))
    module.startup = reach("llvm.global_ctors")
    module.shared = {name: reach(name) for name in shared}
    return module


def dtypes_in(symbol: str) -> set[str]:
    """The dtypes among a demangled symbol's template arguments. Its parameters do not count."""
    depth, end = 0, symbol.rfind(")")
    for position in range(end, -1, -1):
        depth += {")": 1, "(": -1}.get(symbol[position], 0)
        if not depth:
            symbol = symbol[:position]
            break
    return {_TYPES[name] for name in _TYPE_ARGUMENT.findall(symbol)}


def link_modules(
    files: Mapping[str, Module],
    runtime: Sequence[Module],
    system: Collection[str],
    demangle: Callable[[Sequence[str]], Sequence[str]],
) -> dict[str, Any]:
    """The index. `runtime` is in every library, and `system` names what the C library defines."""
    owners: dict[str, tuple[str | None, Module]] = {}
    for path, module in [*((None, module) for module in runtime), *sorted(files.items())]:
        for name in module.shared:
            owners.setdefault(name, (path, module))
    every = [*files.values(), *runtime]
    names = sorted(
        set(owners).union(*(s for m in every for s in (m.startup, *m.kernels.values(), *m.shared.values())))
    )
    readable = dict(zip(names, demangle(names), strict=True))
    dtypes = {name: dtypes_in(readable[name]) for name, (path, _) in owners.items() if path}
    typed = {
        path
        for path, module in files.items()
        if len(set().union(*(dtypes.get(name, ()) for name in module.shared))) >= _MANY_DTYPES
    }

    def follow(name: str) -> Iterable[str]:
        path, module = owners.get(name, (None, None))
        # A file that is linked for one symbol also runs its static initialisers.
        return () if module is None else module.shared[name] | module.startup if path else module.shared[name]

    def needs(roots: Collection[str]) -> tuple[dict[str, list[str]], list[str]]:
        found: dict[str, set[str]] = {}
        reached = _closure(roots, follow)
        for name in reached & dtypes.keys():
            path = str(owners[name][0])
            found.setdefault(path, set()).update(dtypes[name] if path in typed else ())
        unowned = {name for name in reached if name not in owners and name not in system}
        missing = sorted(readable[name] for name in unowned if not _WEAK.match(name))
        return {path: sorted(found[path]) for path in sorted(found)}, missing

    index: dict[str, Any] = {
        "ops": {},
        "kernels": {},
        "startup": {},
        "unavailable": {},
        "typed": sorted(typed),
    }
    numbers: dict[str, tuple[int, dict[str, list[str]]]] = {}

    def number(helpers: dict[str, list[str]]) -> int:
        return numbers.setdefault(repr(helpers), (len(numbers), helpers))[0]

    for path, module in sorted(files.items()):
        index["ops"] |= dict.fromkeys(module.ops, path)
        index["startup"][path] = number(needs(module.startup)[0])
        examined = {key: needs(roots | module.startup) for key, roots in module.kernels.items()}
        for key in sorted(module.keys):
            op, like = key.split()[0], module.nearest(key)
            helpers, missing = examined[like]
            helpers = {helper: _retyped(used, like, key) for helper, used in helpers.items()}
            if missing:
                index["unavailable"][op] = missing[0]
            else:
                index["kernels"].setdefault(op, []).append([path, key, number(helpers)])
    return index | {"needs": [helpers for _, helpers in numbers.values()]}


def _kind(key: str) -> str:
    """A key without its dtypes."""
    return re.sub(r"=\d+", "", key)


def _retyped(dtypes: list[str], like: str, key: str) -> list[str]:
    """What the kernel `key` calls a helper with, given that the kernel `like` calls it with `dtypes`."""
    numbers = zip(re.findall(r"=(\d+)", like), re.findall(r"=(\d+)", key), strict=True)
    pairs = [(macro_name(dtype_name(int(old))), macro_name(dtype_name(int(new)))) for old, new in numbers]
    # An int32 may as well be an index, so it stays.
    replaced = {old for old, _ in pairs} - {"int32"}
    return sorted((set(dtypes) - replaced) | {new for old, new in pairs if old in dtypes})


def _closure(roots: Iterable[str], successors: Callable[[str], Iterable[str]]) -> set[str]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        for name in successors(pending.pop()):
            if name not in seen:
                seen.add(name)
                pending.append(name)
    return seen
