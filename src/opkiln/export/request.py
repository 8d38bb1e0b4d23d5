"""What a user asks to have exported, whatever the format."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opkiln.catalogue.recipe import PRECISIONS
from opkiln.errors import InputError, suggest
from opkiln.graphs.ir.signature import TensorSpec
from opkiln.graphs.ir.tensors import full_name
from opkiln.graphs.read.models import model_files, read_model
from opkiln.graphs.read.vocabularies import vocabulary_paths


@dataclass(frozen=True)
class ModelRequest:
    """A model and what the user says of it. Whatever is left out is inferred."""

    path: Path
    producer: str | None = None
    """The release that loads the model and gives the right answers."""
    inputs: Sequence[TensorSpec | str] = ()
    outputs: Sequence[str] = ()
    samples: Path | None = None
    precision: str = "fp32"
    vocabularies: Mapping[str, Path] | None = None
    """Where to read the files that the graph names, by their names in the graph."""
    tolerance: float | None = None
    """The error that the user accepts from a precision below fp32, as a share of each output's spread."""
    signatures: Sequence[str] = ()
    """Those of a SavedModel to export. With none, it is the one that it serves by default."""
    producer_is_guessed: bool = False
    """Whether `producer` is opkiln's own choice, made when a build declared its containers."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "precision", self.precision.lower())
        if self.precision not in PRECISIONS:
            raise InputError(f'there is no precision "{self.precision}"', mend=suggest("", PRECISIONS))
        if self.tolerance is None:
            return
        if not 0 < self.tolerance < math.inf:
            raise InputError(
                f"the tolerance cannot be {self.tolerance:g}", mend="give a number above 0, such as 0.05"
            )
        if self.precision == "fp32":
            raise InputError(
                "a tolerance applies only to the precisions fp16 and int8", mend="name one, or leave it out"
            )

    def files(self) -> list[Path]:
        """The user's files and folders that an export reads."""
        model = read_model(self.path)
        vocabularies = vocabulary_paths(model) if self.vocabularies is None else self.vocabularies
        return [*model_files(self.path), *vocabularies.values(), *filter(None, [self.samples])]

    @property
    def input_specs(self) -> list[TensorSpec]:
        return [spec if isinstance(spec, TensorSpec) else TensorSpec(full_name(spec)) for spec in self.inputs]
