"""A jar's native methods and a library's JNI exports must be the same set."""

import io
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from opkiln.errors import BuildError, some
from opkiln.platforms.elf import read_facts

_NATIVE = 0x100
_UTF8, _LONG, _DOUBLE, _CLASS = 1, 5, 6, 7
_CONSTANT_SIZES = {
    tag: size
    for size, tags in {2: (8, 16, 19, 20), 3: (15,), 4: (3, 4, 9, 10, 11, 12, 17, 18), 8: (5, 6)}.items()
    for tag in tags
}
_ESCAPES = {"/": "_", "_": "_1", ";": "_2", "[": "_3"}


@dataclass(frozen=True)
class NativeMethod:
    owner: str
    """Such as org/tensorflow/Graph."""
    name: str
    descriptor: str

    @property
    def symbols(self) -> tuple[str, str]:
        """The two names that a JVM looks for: without and with the argument types."""
        short = f"Java_{_mangle(self.owner)}_{_mangle(self.name)}"
        return short, f"{short}__{_mangle(self.descriptor[1:].partition(')')[0])}"


def check_jni(jar: Path, library: Path, *, optional: Sequence[str] = ()) -> str:
    """`optional` names packages or classes, as org/example/, whose native methods the library may lack."""
    methods = native_methods(jar)
    exports = {name for name in read_facts(library).exports if name.startswith("Java_")}
    required = [method for method in methods if not method.owner.startswith(tuple(optional))]
    mend = "build the Java and native parts from the same source"
    if not required:
        raise BuildError(f"{jar.name} declares no native method", mend=mend)
    if missing := [
        f"{m.owner.replace('/', '.')}.{m.name}" for m in required if exports.isdisjoint(m.symbols)
    ]:
        raise BuildError(
            f"{library.name} lacks {len(missing)} of {jar.name}'s native methods, "
            f"which would throw UnsatisfiedLinkError: {some(missing)}",
            mend=mend,
        )
    if strays := exports - {symbol for method in methods for symbol in method.symbols}:
        raise BuildError(
            f"{library.name} exports JNI functions that {jar.name} does not declare: {some(strays)}",
            mend=mend,
        )
    return f"the library's {len(exports)} JNI exports are exactly the jar's native methods"


def native_methods(jar: Path) -> list[NativeMethod]:
    try:
        with zipfile.ZipFile(jar) as archive:
            classes = [archive.read(name) for name in archive.namelist() if name.endswith(".class")]
        return [method for data in classes for method in _ClassFile(data).native_methods()]
    except (zipfile.BadZipFile, struct.error, KeyError):
        raise BuildError(f"{jar.name} is not a whole jar of Java classes", mend="build it again") from None


def _mangle(name: str) -> str:
    return re.sub("[^A-Za-z0-9]", lambda match: _ESCAPES.get(match[0], f"_0{ord(match[0]):04x}"), name)


class _ClassFile:
    """Just enough of the class file format (JVM specification, chapter 4) to list methods."""

    def __init__(self, data: bytes) -> None:
        self._stream = io.BytesIO(data)

    def native_methods(self) -> Iterator[NativeMethod]:
        texts, classes = self._constants()
        _, this, _, interfaces = self._read("HHHH")
        self._stream.read(2 * interfaces)
        self._members()  # The fields.
        for flags, name, descriptor in self._members():
            if flags & _NATIVE:
                yield NativeMethod(texts[classes[this]], texts[name], texts[descriptor])

    def _constants(self) -> tuple[dict[int, str], dict[int, int]]:
        _, _, count = self._read("IIH")
        texts, classes, index = {}, {}, 1
        while index < count:
            (tag,) = self._read("B")
            if tag == _UTF8:
                texts[index] = self._stream.read(*self._read("H")).decode(errors="replace")
            elif tag == _CLASS:
                (classes[index],) = self._read("H")
            else:
                self._stream.read(_CONSTANT_SIZES[tag])
            index += 2 if tag in (_LONG, _DOUBLE) else 1
        return texts, classes

    def _members(self) -> list[tuple[int, int, int]]:
        members = []
        for _ in range(*self._read("H")):
            flags, name, descriptor, attributes = self._read("HHHH")
            for _ in range(attributes):
                self._stream.read(self._read("HI")[1])
            members.append((flags, name, descriptor))
        return members

    def _read(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f">{layout}", self._stream.read(struct.calcsize(f">{layout}")))
