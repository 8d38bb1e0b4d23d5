"""Which versions of TensorFlow, Bazel, the NDK, the JDK and Python are known not to work together.

Versions are compared as numbers and every range has a top, since old TensorFlows compared them as text and
Bazel only warns about an NDK that it does not know. A version missing from a table is not restricted by it.
"""

from collections.abc import Iterator
from typing import TypeVar

from opkiln.catalogue.upstream import UpstreamRelease
from opkiln.graphs.ir.tables import version_key

_T = TypeVar("_T")

# Each row holds from its version up to the next row's. The top of a range covers all that begin with it.
_BAZEL_BY_TENSORFLOW: dict[str, tuple[str, str] | None] = {
    "1.0": ("0.4.2", "0.9"),  # Up to 1.5, the version check takes 0.10 to be older than 0.4.
    "1.2": ("0.4.5", "0.9"),
    "1.4": ("0.5.4", "0.9"),
    "1.6": ("0.5.4", "0.18"),
    "1.7": ("0.10.0", "0.18"),
    "1.10": ("0.15.0", "0.25"),
    "1.13": ("0.19.0", "0.21"),
    "1.14": ("0.24.1", "0.25.2"),
    "1.15": ("0.24.1", "0.26.1"),
    "2.1": ("0.27.1", "0.29.1"),
    "2.2": ("2.0.0", "2.0.0"),
    "2.3": ("3.1.0", "3"),
    "2.5": ("3.7.2", "3"),
    "2.7": ("3.7.2", "4"),
    "2.8": ("4.2.1", "4"),
    "2.9": ("4.2.2", "5"),
    "2.10": ("5.1.1", "5"),
    "2.11": ("5.3.0", "5"),
    "2.14": ("6.1.0", "6"),
    "2.16": ("6.5.0", "6"),
    "2.20": ("7.4.1", "7"),
    "2.22": None,
}
# Before r11 an NDK does not state its revision. From r22 it lacks the platforms/ folder, which Bazel's
# android_ndk_repository reads.
_ANY_NDK = (11, 21)
_NDK_BY_TENSORFLOW = {"1.0": (11, 12), "1.2": (11, 15), "1.9": (11, 18), "2.4": _ANY_NDK, "2.14": (19, 21)}
_NDK_BY_BAZEL = {"0": (11, 12), "0.4.5": (11, 14), "0.10": (11, 18), "0.27": _ANY_NDK}
_JDK_BY_BAZEL = {"0": (7, 8), "0.6": (8,), "3.3": (8, 11), "5.3": None}
_LOWEST_API_BY_NDK = {"0": 9, "15": 14, "18": 16}
_DEMO_API_LEVEL = 23


def ndk_range(tensorflow: str, bazel: str) -> tuple[int, int]:
    """The oldest and newest major revisions that both accept."""
    rows = (_row(_NDK_BY_TENSORFLOW, tensorflow) or _ANY_NDK, _row(_NDK_BY_BAZEL, bazel) or _ANY_NDK)
    return max(oldest for oldest, _ in rows), min(newest for _, newest in rows)


def conflicts(tensorflow: str, tools: UpstreamRelease, *, demo: bool) -> Iterator[tuple[str, str, str]]:
    """The key at fault, the cause and the mend, for each pair that is known to fail."""
    bazel = version_key(tools.bazel)
    if allowed := _row(_BAZEL_BY_TENSORFLOW, tensorflow):
        oldest, newest = map(version_key, allowed)
        if bazel < oldest or bazel[: len(newest)] > newest:
            mend = f"use Bazel {allowed[0]} to {allowed[1]}{'.x' if len(newest) < 3 else ''}"
            yield "bazel", f"TensorFlow {tensorflow} does not build with Bazel {tools.bazel}", mend
    if tools.bazel in tools.bad_bazel:
        yield "bazel", f"this source is known to fail with Bazel {tools.bazel}", "use the release's own Bazel"

    (ndk,) = version_key(tools.ndk)
    first, last = ndk_range(tensorflow, tools.bazel)
    if not first <= ndk <= last:
        supported = ", ".join(f"r{revision}" for revision in range(first, last + 1))
        cause = f"TensorFlow {tensorflow} with Bazel {tools.bazel} does not build with NDK {tools.ndk}"
        yield "ndk", cause, f"use one of: {supported}"
    if tools.ndk_api_level < (lowest := _row(_LOWEST_API_BY_NDK, tools.ndk) or 0):
        cause = f"NDK {tools.ndk} has no API level {tools.ndk_api_level}"
        yield "ndk_api_level", cause, f"set ndk_api_level to {lowest} or more"
    if demo and tools.sdk_api_level < _DEMO_API_LEVEL:
        cause = f"TensorFlow's demo does not compile against API level {tools.sdk_api_level}"
        yield "sdk_api_level", cause, f"set sdk_api_level to {_DEMO_API_LEVEL} or more"
    if bazel >= (6,) and version_key(tools.build_tools) < (30,):
        cause = f"Bazel {tools.bazel} refuses build-tools {tools.build_tools}"
        yield "build_tools", cause, "use build-tools 30.0.0 or later"

    jdks = _row(_JDK_BY_BAZEL, tools.bazel)
    if (tools.jdk not in jdks) if jdks else tools.jdk < 11:
        mend = f"use JDK {' or '.join(map(str, jdks)) if jdks else '11 or later'}"
        yield "jdk", f"Bazel {tools.bazel} does not run on JDK {tools.jdk}", mend
    if bazel < (0, 27) and tools.python != "2.7":
        cause = f"Bazel {tools.bazel}'s Android helpers are Python 2 scripts, and they run as `python`"
        yield "python", cause, 'set python to "2.7", with a container that has it'
    if version_key(tensorflow) >= (2, 2) and tools.python == "2.7":
        yield "python", f"TensorFlow {tensorflow} does not build with Python 2", "use Python 3"


def _row(table: dict[str, _T], version: str) -> _T | None:
    reached = [row for first, row in table.items() if version_key(first) <= version_key(version)]
    return reached[-1] if reached else None
