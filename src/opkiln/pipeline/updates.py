"""Will a model run on a library that has already shipped? The published folder is enough to tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from opkiln.catalogue.project import Catalogue
from opkiln.digests import file_digest
from opkiln.drivers.flex.model import is_tflite
from opkiln.drivers.table import DRIVERS
from opkiln.errors import InputError
from opkiln.export.freeze import with_graph
from opkiln.graphs.check import Report, check
from opkiln.graphs.ir.signature import TensorSpec
from opkiln.graphs.ir.tables import CUSTOM_TABLE
from opkiln.graphs.passes.cut import Request
from opkiln.graphs.read.models import blaming, read_model
from opkiln.graphs.read.producers import choose_producer
from opkiln.graphs.support.runtime import Runtime
from opkiln.graphs.support.shipped import ShippedKernels
from opkiln.pipeline.published import published_manifest
from opkiln.pipeline.tflite import check_tflite
from opkiln.steps.custom_ops import PUBLISHED_TABLE
from opkiln.steps.manifest import MANIFEST, Manifest, library_of, require_published
from opkiln.workshop import Workshop

_ANY_SLIM_TARGET = "linux-x86_64"
"""The slim driver has the same kernels on every platform."""


@dataclass(frozen=True)
class PublishedLibrary:
    name: str
    target: str
    runtime: Runtime
    kernels: ShippedKernels
    shop: Workshop
    """It knows the library's custom ops."""
    is_flex: bool

    @classmethod
    def open(cls, shop: Workshop, path: Path, tensorflow: str | None, target: str | None) -> Self:
        """Read a published folder. `tensorflow` and `target` stand in for another project's own."""
        folder = path.parent if path.is_file() else path
        manifest = published_manifest(folder, "name the folder that `build` published: dist/RECIPE/TARGET")
        read_kernels = next((d.shipped for name, d in DRIVERS.items() if name == manifest["driver"]), None)
        if read_kernels is None:
            mend = "name a build with `library` among its artifacts, or give --tensorflow for --library"
            raise InputError("this build has no TensorFlow library", where=str(folder), mend=mend)
        _require_own_library(folder, manifest)
        if (table := f"{PUBLISHED_TABLE}/{CUSTOM_TABLE}") in manifest["outputs"]:
            require_published(folder, table)
            shop = shop.with_custom_ops(folder / PUBLISHED_TABLE)
        release, target = _names(shop.catalogue, str(folder / MANIFEST), manifest, tensorflow, target)
        runtime = Runtime.named(shop.catalogue, release, target)
        name = f"the library of {manifest['recipe']}/{manifest['target']} ({runtime.release})"
        kernels = read_kernels(folder, manifest, runtime)
        has_header = any(file.endswith("opkiln.h") for file in manifest["outputs"])
        if manifest["driver"] == "slim" and not has_header:
            note = "this library has no opkiln.h, so it opens only a .pb, and no .kiln"
            kernels = replace(kernels, caveats=[note, *kernels.caveats])
        return cls(name, target, runtime, kernels, shop, is_flex=manifest["driver"] == "flex")


def check_on_library(
    library: PublishedLibrary,
    path: Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    signatures: Sequence[str],
) -> Report:
    """Judge a model by the library's kernels. Only a Keras model needs a container, to make its graph."""
    if library.is_flex:
        flex = check_tflite(library.shop.catalogue, path, library.runtime.pinned.name, library.kernels)
        return replace(flex, runtime=library.name)
    if is_tflite(path):
        mend = "name the folder of a recipe of .tflite models"
        raise InputError(f"{library.name} runs no .tflite model", where=str(path), mend=mend)
    with blaming(path):
        model = read_model(path)
        if model.graph is None:
            model = with_graph(library.shop, model, choose_producer(library.shop.catalogue, model))
        request = Request([TensorSpec(name) for name in inputs], outputs)
        report = check(model, library.runtime, request, signatures, library.kernels)
    return replace(report, runtime=library.name, notes=[*report.notes, *library.kernels.caveats])


def _require_own_library(folder: Path, manifest: Manifest) -> None:
    name = library_of(manifest)
    built = manifest["outputs"].get(name)
    if built and (folder / name).is_file() and file_digest(folder / name) != built["sha256"]:
        raise InputError(
            f"{name} is not the library that {MANIFEST} describes",
            where=str(folder),
            mend="put back the one that was built, or move it away to judge by the manifest alone",
        )


def _names(
    catalogue: Catalogue, where: str, manifest: Manifest, tensorflow: str | None, target: str | None
) -> tuple[str, str]:
    """The release and the target to judge by."""
    release = manifest["inventory"]["tables"] if "inventory" in manifest else manifest["tensorflow"]
    if release not in catalogue.files("releases"):
        if not tensorflow:
            cause = f'the release "{release}" is a project\'s own'
            raise InputError(
                cause, where=where, mend="run this in that project, or give --tensorflow VERSION"
            )
        release = tensorflow
    elif tensorflow and catalogue.release(tensorflow).tables != catalogue.release(release).tables:
        cause = f"this library is TensorFlow {release}'s, and not {tensorflow}'s"
        raise InputError(cause, where=where, mend="leave out --tensorflow")
    built = manifest["target"]
    if built in catalogue.files("targets"):
        if target not in (None, built):
            raise InputError(
                f"this library is for {built}, and not {target}", where=where, mend="leave out --target"
            )
        return release, built
    if not target and not catalogue.release(release).slim:
        cause = f'the target "{built}" is a project\'s own'
        raise InputError(cause, where=where, mend="run this in that project, or give a --target like it")
    return release, target or _ANY_SLIM_TARGET
