"""A recipe's model as a step takes it: its files, and the request that the copies of them make."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from opkiln.catalogue.project import Build
from opkiln.catalogue.release import Release
from opkiln.digests import walk
from opkiln.errors import InputError, OpkilnError, suggest
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.signature import TensorSpec
from opkiln.graphs.ir.tables import FOLDER
from opkiln.graphs.ir.tensors import dtype_number
from opkiln.graphs.read.models import ModelFile, model_files, read_model
from opkiln.graphs.read.producers import choose_producer, download_producers
from opkiln.graphs.read.vocabularies import vocabulary_paths
from opkiln.proof.samples import holds_arrays, refuse_vast
from opkiln.resources import PACKAGE
from opkiln.steps.inputs import Data, ModelSource, UserFiles, recipe_file
from opkiln.steps.step import Work
from opkiln.store.sources import Download
from opkiln.store.unpack import Allowance, unpack

MOST_MEMBERS = 20_000
MOST_GROWTH = 100
"""How many times its own size a model's archive may unpack to. Weights seldom compress to a half."""
ANY_MAY_HOLD = 256 * 2**20


@dataclass(frozen=True)
class RecipeModel:
    build: Build
    files: ModelSource
    samples: UserFiles | None
    producers: Sequence[Release]
    """The releases that may have to load it. A step names its containers before it downloads anything."""

    @property
    def inputs(self) -> dict[str, object]:
        declared = self.build.recipe.models[self.files.name]
        return {
            "model": [self.files, declared, list(declared.inputs)],
            "samples": self.samples,
            "producers": self.producers,
            "tables": Data(FOLDER),
            "workers": PACKAGE / "workers",
        }

    @property
    def downloads(self) -> list[Download]:
        return [self.files.source] if isinstance(self.files.source, Download) else []

    def file(self, work: Work) -> Path:
        """The model for a step to read: a checked copy, or the download."""
        source = self.files.source
        return work.read(source) if isinstance(source, UserFiles) else self._fetch(source, work)

    @contextmanager
    def request(self, work: Work) -> Iterator[ModelRequest]:
        """The request for an export. Errors about the model then name its line in the recipe."""
        name, source = self.files.name, self.files.source
        declared, producer = self.build.recipe.models[name], self.producers[0].name
        path = self.file(work)
        try:
            vocabularies = {key: work.read(files) for key, files in self.files.vocabularies.items()}
            if isinstance(source, Download):
                model = read_model(path)
                found = vocabulary_paths(model).items()
                vocabularies = {key: file for key, file in found if file.is_relative_to(work.scratch)}
                producer = producer if model.graph or declared.producer else self._keras_producer(model)
            samples = work.file(name, "samples")
            specs = self._declared_inputs()
            yield ModelRequest(
                path,
                producer,
                specs,
                declared.outputs,
                samples,
                declared.precision,
                vocabularies,
                declared.tolerance,
                declared.signatures,
                producer_is_guessed=not declared.producer,
            )
        except OpkilnError as error:
            if error.where == str(path) or (declared.url and (error.where or "").startswith(str(path))):
                error.where = where_declared(self.build, name)
            raise

    def _fetch(self, download: Download, work: Work) -> Path:
        """The download, or the member that the recipe names in it."""
        member, folder = self.build.recipe.models[self.files.name].member, work.scratch / "download"
        if not member:
            return work.shop.fetch(download)
        archive = work.shop.fetch(download)
        allowance = Allowance(max(ANY_MAY_HOLD, MOST_GROWTH * archive.stat().st_size), MOST_MEMBERS)
        unpack(archive, folder, label=download.path, allowance=allowance)
        for link in [folder / name for name, entry in walk(folder) if entry.is_symlink()]:
            if not Path(os.path.realpath(link)).is_relative_to(folder.resolve()):
                link.unlink()  # It would bring a file of this machine into the model.
        path = folder / member
        is_there = path.exists() or Path(f"{path}.index").exists()
        if not is_there or not path.resolve().is_relative_to(folder.resolve()):
            members = [str(file.relative_to(folder)) for file in folder.rglob("*")]
            where = self.build.recipe.where("models", self.files.name, "member")
            raise InputError(
                f'the archive has no "{member}"', where=where, mend=suggest(member, members[:50])
            )
        return path

    def _keras_producer(self, model: ModelFile) -> str:
        """Choose between Keras 2 and 3, which do not read each other's files."""
        needed = choose_producer(self.build.catalogue, model).name
        if needed not in [release.name for release in self.producers]:
            cause = f"this Keras model needs TensorFlow {needed}, which its address does not show"
            raise InputError(cause, where=str(model.path), mend=f'add `producer: "{needed}"`')
        return needed

    def _declared_inputs(self) -> list[TensorSpec]:
        specs, recipe = [], self.build.recipe
        for tensor, given in recipe.models[self.files.name].inputs.items():
            dtype = dtype_number(given.dtype) if given.dtype else 0
            if dtype is None:
                where = recipe.where("models", self.files.name, "inputs", tensor, "dtype")
                common = ("float32", "float16", "float64", "int32", "int64", "uint8", "bool", "string")
                mend = suggest(given.dtype or "", common)
                raise InputError(f'there is no dtype "{given.dtype}"', where=where, mend=mend)
            specs.append(TensorSpec(tensor, dtype, given.shape))
        return specs


def open_model(build: Build, name: str) -> tuple[RecipeModel, ModelFile | None]:
    """A recipe's model for its step, and the model's file as it is now, if that can be read."""
    declared, path = build.recipe.models[name], build.model_file(name)
    model = None
    if path:
        # With its producer named, even a Git LFS pointer can be planned for.
        with suppress(InputError) if declared.producer else nullcontext():
            model = read_model(path)
        source = UserFiles(declared.path or "", path, _parts(path, model))
        words = vocabulary_paths(model) if model else {}
        for part in (*source.parts, *words.values()):
            build.require_inside(part, "models", name, "path")
        files = ModelSource(name, source, {key: UserFiles(key, file, (file,)) for key, file in words.items()})
    else:
        files = ModelSource(name, Download("archive", declared.url or "", declared.sha256))
    if model or declared.producer:
        producers = [choose_producer(build.catalogue, model, declared.producer)]
    else:
        producers = download_producers(build.catalogue, declared.member or urlsplit(declared.url or "").path)
    samples = recipe_file(build, name, "samples")
    if samples and samples.path.is_file() and holds_arrays(samples.path):  # Before it is hashed and copied.
        refuse_vast(samples.path, samples.path.stat().st_size)
    return RecipeModel(build, files, samples, producers), model


def where_declared(build: Build, name: str) -> str:
    """For an error about a model: its line in the recipe, and its file as that spells it."""
    declared = build.recipe.models[name]
    return f"{build.recipe.where('models', name)}: {declared.path or declared.member or declared.url}"


def _parts(path: Path, model: ModelFile | None) -> tuple[Path, ...]:
    """Every file or folder that loading the model may open. A recipe may name any one file of a model."""
    named = model_files(path)
    if model is None:
        return tuple(named)
    beside = {
        "SavedModel": ("saved_model.pb", "saved_model.pbtxt", "variables", "assets"),
        "checkpoint": ("assets",),
    }
    more = [model.path / name for name in beside.get(model.kind, ()) if (model.path / name).exists()]
    return (*named, *(part for part in more if not any(map(part.is_relative_to, named))))
