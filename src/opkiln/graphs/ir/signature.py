"""A model's inputs and outputs."""

import re
from dataclasses import dataclass
from typing import ClassVar

from typing_extensions import TypedDict  # pydantic reads typing's own only from Python 3.12 on.

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.tensors import (
    BOOL,
    STRING,
    Shape,
    dtype_name,
    full_name,
    numpy_dtype,
)

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_TRAINING = re.compile(
    r"(^|[/_])(phase|(is_?)?train(ing|able)?(_?(mode|phase|flag|pl|ph|placeholder))?)(_[0-9]+)?$", re.I
)
#: Flags that are true when the model is not training.
_NOT_TRAINING = re.compile(r"(^|[/_])(not?|non|(test|eval|infer|predict|valid)[a-z]*)_[^/]*$", re.I)
_KERAS_PHASE = re.compile(r"(^|/)keras_learning_phase(_[0-9]+)?$")


class TensorEntry(TypedDict, total=False):
    """An input or output, as a manifest lists it."""

    name: str
    dtype: str | None
    shape: list[int | None] | None
    tensor: str
    """What the original model calls an output that was renamed."""


@dataclass(frozen=True)
class TensorSpec:
    name: str
    """With the output's number: "image:0"."""
    dtype: int = 0
    """0 when it is not known."""
    shape: Shape = None

    def as_data(self) -> TensorEntry:
        shape = None if self.shape is None else list(self.shape)
        return {"name": self.name, "dtype": dtype_name(self.dtype) if self.dtype else None, "shape": shape}

    def __str__(self) -> str:
        sizes = (
            "..."
            if self.shape is None
            else ", ".join("?" if size is None else str(size) for size in self.shape)
        )
        return f"{self.name} {dtype_name(self.dtype) if self.dtype else 'unknown'}[{sizes}]"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()

    @property
    def input_names(self) -> list[str]:
        return [spec.name for spec in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [spec.name for spec in self.outputs]


@dataclass(frozen=True)
class StateTensor:
    """A variable that a model changes, or the keys or the values of such a table."""

    spec: TensorSpec
    """Under the model's own name for it."""
    handle: str
    """The node of the variable or table."""

    @property
    def read(self) -> str:
        """The tensor that gives its value."""
        return f"opkiln/state/{self.spec.name}:0"

    @property
    def restore(self) -> str:
        """The tensor that takes a value for it."""
        return f"{State.restore}/{self.spec.name}:0"


@dataclass(frozen=True)
class State:
    """What a model keeps from one call to the next."""

    tensors: tuple[StateTensor, ...]
    reset: str = "reset"
    """The target that puts them back as they were saved."""
    restore: ClassVar[str] = "opkiln/restore"
    """The target that sets them all to what is fed."""


def describe(net: Net, tensor: str) -> TensorSpec:
    return TensorSpec(full_name(tensor), net.dtype(tensor), net.shape(tensor))


def is_training_flag(net: Net, node: NodeDef) -> bool:
    """Whether an input is Keras's learning phase, or a boolean scalar that is named like `is_training`."""
    if node.op not in (*PLACEHOLDERS, "PlaceholderWithDefault") or net.shape(node.name) not in (None, ()):
        return False
    dtype = net.dtype(node.name)
    if _KERAS_PHASE.search(node.name):
        return numpy_dtype(dtype) is not None and dtype != STRING
    return dtype == BOOL and bool(_TRAINING.search(node.name)) and not _NOT_TRAINING.search(node.name)
