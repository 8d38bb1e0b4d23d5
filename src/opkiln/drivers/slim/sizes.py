"""Where a library's bytes go, from the linker's map."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

# lld indents an output section by one space after its alignment, and an input section by nine.
_LINE = re.compile(r"^ *[0-9a-f]+ +[0-9a-f]+ +([0-9a-f]+) +\d+ (?:(\S+)| {8}(\S+?):\(.*)$", re.MULTILINE)
_OBJECT = re.compile(r"bazel-out/[^/]+/bin/(?:(\w+)/)?_objs/([^/]+)/")
_NOT_IN_FILE = (".bss", ".tbss", ".relro_padding")
_RUNTIME = {
    "absl": "Abseil",
    "c": "C API",
    "eager": "eager execution",
    "jni": "JNI",
    "libcxx": "C++ standard library",
    "messages": "protocol buffers",
    "protobuf": "protocol buffers",
    "nsync": "other libraries",
    "numbers": "other libraries",
}


def apportion(link_map: str, total: int, users: Mapping[str, Sequence[str]]) -> dict[str, dict[str, int]]:
    """Bytes by component, which add up to `total`, and by op. Ops that share a file share its bytes."""
    components: Counter[str] = Counter()
    units: Counter[str] = Counter()
    section = ""
    for count, output, source in _LINE.findall(link_map):
        section = output or section
        if source and source != "<internal>" and section not in _NOT_IN_FILE:
            match = _OBJECT.match(source)
            components[_component(*match.groups("")) if match else "C++ standard library"] += int(count, 16)
            units[match[2] if match and not match[1] else ""] += int(count, 16)
    components["strings, symbols and relocations"] = total - components.total()
    ops: Counter[str] = Counter()
    for unit, names in users.items():
        ops.update(dict.fromkeys(names, units[unit] // len(names)))
    return {"components": dict(components), "ops": dict(ops)}


def _component(package: str, name: str) -> str:
    if package == "runtime":
        return _RUNTIME.get(re.split("[._]", name)[0], "runtime")
    if package == "cpu" or name.startswith("cpu."):
        return "CPU back end"
    if package == "custom":
        return "custom ops"
    return package or ("op definitions" if name.startswith("ops.") else "kernels")
