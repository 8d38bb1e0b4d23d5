"""Work out, from the LLVM IR of every portable source file, which files each kernel needs.

Includes do not tell: a functor is declared in one header and instantiated, a dtype or a rank at a time, in
files that nothing includes. So this follows symbols, from each registration to the files that define them.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from opkiln.drivers.slim.ir import Module, closure
from opkiln.graphs.ir.tensors import dtype_name
from opkiln.library.names import dtypes_in, stem
from opkiln.library.selection import macro_name

#: These may stay undefined: a thread-local's initialiser, and the hook in kernels/key.h.
_WEAK = re.compile("_ZTH|_ZN6opkiln4Wrap")

#: A file that defines its templates for this many dtypes is worth narrowing to those in use.
_MANY_DTYPES = 4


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
        if name not in owners:
            return ()
        path, module = owners[name]
        # A file that is linked for one symbol also runs its static initialisers.
        return module.shared[name] | module.startup if path else module.shared[name]

    def needs(roots: Collection[str]) -> tuple[dict[str, list[str]], list[str]]:
        found: dict[str, set[str]] = {}
        reached = closure(roots, follow)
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
        "defines": _definers({name: str(owners[name][0]) for name in dtypes}, readable),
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


def _definers(paths: Mapping[str, str], readable: Mapping[str, str]) -> dict[str, dict[str, list[str]]]:
    """By stem, the files of TensorFlow's that define such symbols, each with their dtypes."""
    found: dict[str, dict[str, set[str]]] = {}
    for name, path in sorted(paths.items(), key=lambda pair: pair[1]):
        if path.startswith("tensorflow/") and not path.endswith(".pb.cc"):
            found.setdefault(stem(readable[name]), {}).setdefault(path, set()).update(
                dtypes_in(readable[name])
            )
    return {name: {path: sorted(used) for path, used in files.items()} for name, files in found.items()}


def _retyped(dtypes: list[str], like: str, key: str) -> list[str]:
    """What the kernel `key` calls a helper with, given that the kernel `like` calls it with `dtypes`."""
    numbers = zip(re.findall(r"=(\d+)", like), re.findall(r"=(\d+)", key), strict=True)
    pairs = [(macro_name(dtype_name(int(old))), macro_name(dtype_name(int(new)))) for old, new in numbers]
    # An int32 may as well be an index, so it stays.
    replaced = {old for old, _ in pairs} - {"int32"}
    return sorted((set(dtypes) - replaced) | {new for old, new in pairs if old in dtypes})
