"""A recipe's model as a step needs it: its files, its declared inputs, and the TensorFlow that loads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from opkiln.catalogue.project import Build
from opkiln.catalogue.release import Release
from opkiln.errors import InputError, suggest
from opkiln.steps.step import Work
from opkiln.store.sources import Download
from opkiln.store.unpack import unpack

if TYPE_CHECKING:
    from opkiln.graphs.ir.signature import TensorSpec


@contextmanager
def model_path(work: Work, name: str) -> Iterator[Path]:
    """A recipe's model on disk: the project's file, or the download, unpacked if it is an archive."""
    model = work.build.recipe.models[name]
    if path := work.build.model_file(name):
        yield path
        return
    (download,) = model_downloads(work.build, name)
    if not model.member:
        yield work.shop.fetch(download)
        return
    with work.shop.store.workdir() as folder:
        unpack(work.shop.fetch(download), folder, label=download.path)
        path = folder / model.member
        if not path.resolve().is_relative_to(folder.resolve()) or not (
            path.exists() or Path(f"{path}.index").exists()
        ):
            members = [str(file.relative_to(folder)) for file in folder.rglob("*")]
            where = work.build.recipe.where("models", name, "member")
            raise InputError(
                f'the archive has no "{model.member}"', where=where, mend=suggest(model.member, members[:50])
            )
        yield path


def declared_inputs(build: Build, name: str) -> "list[TensorSpec]":
    from opkiln.graphs.ir.signature import TensorSpec
    from opkiln.graphs.ir.tensors import dtype_number

    specs = []
    for tensor, given in build.recipe.models[name].inputs.items():
        dtype = dtype_number(given.dtype) if given.dtype else 0
        if dtype is None:
            where = build.recipe.where("models", name, "inputs", tensor, "dtype")
            common = ("float32", "float16", "float64", "int32", "int64", "uint8", "bool", "string")
            raise InputError(
                f'there is no dtype "{given.dtype}"', where=where, mend=suggest(given.dtype or "", common)
            )
        specs.append(TensorSpec(tensor, dtype, given.shape))
    return specs


def model_downloads(build: Build, name: str) -> list[Download]:
    model = build.recipe.models[name]
    return [Download("archive", model.url, model.sha256)] if model.url else []


def producers_of(build: Build, name: str) -> list[Release]:
    """The releases that may have to load a model. A step must name its containers before it downloads."""
    from opkiln.export.producers import choose_producer, download_producers
    from opkiln.graphs.read.models import read_model

    path, model = build.model_file(name), build.recipe.models[name]
    if model.producer:
        return [build.catalogue.release(model.producer)]
    if path:
        return [choose_producer(build.catalogue, read_model(path))]
    return download_producers(build.catalogue, model.member or urlsplit(model.url or "").path)


def producer_for(build: Build, name: str, path: Path, declared: list[str]) -> str:
    """Any release that is new enough loads a graph, but Keras 2 and 3 do not read each other's files."""
    from opkiln.export.producers import choose_producer
    from opkiln.graphs.read.models import read_model

    given = build.recipe.models[name]
    if given.path or given.producer:
        return declared[0]
    model = read_model(path)
    needed = choose_producer(build.catalogue, model).name if model.graph is None else declared[0]
    if needed not in declared:
        cause = f"this Keras model needs TensorFlow {needed}, which its address does not show"
        raise InputError(cause, where=str(path), mend=f'add `producer: "{needed}"`')
    return needed
