"""TensorFlow's own Make build for iOS, cut down to the kernels that a recipe needs. It runs only on a Mac."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from opkiln.bazel.templates import render
from opkiln.digests import walk
from opkiln.drivers.sources import read, substitute, write
from opkiln.errors import BuildError
from opkiln.graphs.support.runtime import Runtime
from opkiln.graphs.support.shipped import ShippedKernels
from opkiln.steps.manifest import Manifest, require_published

MAKE = "tensorflow/contrib/makefile"
SCRIPT = f"{MAKE}/build_all_ios.sh"
HEADER = "ops_to_register.h"

_FRAMEWORK = "tensorflow/core/framework"
# The runtime adds these to a graph by itself.
_ALWAYS = ("Const", "Identity", "NoOp", "Placeholder")
_ARCHIVES = ("gen/lib/libtensorflow-core.a", "gen/protobuf_ios/lib/libprotobuf.a")
# Each folder of headers, where it goes under include/, and which of its files are headers.
_HEADERS = (
    ("tensorflow/core", "tensorflow/core", r".*\.h"),
    ("third_party/eigen3", "third_party/eigen3", r".*"),
    (f"{MAKE}/gen/proto", "", r".*\.h"),
    (f"{MAKE}/downloads/protobuf/src", "", r".*\.h"),
    (f"{MAKE}/downloads/eigen", "", r"(unsupported/)?Eigen/.*"),
)


def header(ops: Collection[str]) -> str:
    return render(f"demos/ios/{HEADER}.tmpl", ops=sorted({*ops, *_ALWAYS}))


def shipped(folder: Path, manifest: Manifest, runtime: Runtime) -> ShippedKernels:
    """The ops that a published header keeps, each with all of its dtypes."""
    if HEADER not in manifest["outputs"]:
        return ShippedKernels()
    ops = re.findall(r'StartsWith\(builder \+ 6, "(\w+)', read(require_published(folder, HEADER)))
    return ShippedKernels({op: [{}] for op in ops})


def select_kernels(tree: Path, text: str) -> None:
    """Make the source register only the kernels that the header `text` keeps."""
    by_class = re.escape("SHOULD_REGISTER_OP_KERNEL(#__VA_ARGS__)")
    by_op = "SHOULD_REGISTER_OP_KERNEL(#kernel_builder)"
    if not substitute(tree / _FRAMEWORK / "op_kernel.h", by_class, lambda _: by_op):
        raise BuildError(
            f"this source's {_FRAMEWORK}/op_kernel.h registers kernels in a way that opkiln does not know",
            mend="set `ops: all`",
        )
    write(tree / _FRAMEWORK / HEADER, text)
    switch = tree / _FRAMEWORK / "selective_registration.h"
    write(switch, f"#define SELECTIVE_REGISTRATION\n{read(switch)}")


def prefer_mirrors(tree: Path) -> bool:
    """Have the download script use the source's mirrors, since Eigen's first home, Bitbucket, is gone."""
    return substitute(tree / MAKE / "download_dependencies.sh", r" \| grep -v bazel-mirror", lambda _: "")


def collect(tree: Path, to: Path) -> None:
    """Copy the archives to lib/ and all headers to one include/."""
    for name in (*(f"{MAKE}/{archive}" for archive in _ARCHIVES), *(folder for folder, _, _ in _HEADERS)):
        if not (tree / name).exists():
            raise BuildError(f"{SCRIPT} left no {name}", mend="pin a source of TensorFlow 1.1")
    (to / "lib").mkdir(parents=True)
    for archive in _ARCHIVES:
        shutil.copy(tree / MAKE / archive, to / "lib")
    for folder, place, pattern in _HEADERS:
        for name, entry in walk(tree / folder):
            if entry.is_file() and re.fullmatch(pattern, name):
                (to / "include" / place / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(entry.path, to / "include" / place / name)
