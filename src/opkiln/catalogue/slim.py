"""The sections of recipes and releases that the slim driver reads."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, WithJsonSchema, field_validator, model_validator

from opkiln.catalogue.base import InnerPath, Name, Section
from opkiln.units import parse_size

ByteCount = Annotated[int, BeforeValidator(parse_size), WithJsonSchema({"type": ["string", "integer"]})]


class Library(Section):
    """How a recipe wants its libtensorflow_inference.so."""

    backend: Literal["xnnpack", "eigen"] = "xnnpack"
    """`eigen` runs every op on TensorFlow's own kernel, and leaves the graphs without hints."""
    size_budget: ByteCount | None = None
    """The build fails when the stripped library is larger, such as `2.5 MB`."""
    size_budgets: dict[Name, ByteCount] = Field(default_factory=dict)
    """Budgets for single targets, in place of `size_budget`."""
    api: Literal["full", "minimal"] = "full"
    """`minimal` exports only the C functions that load and run a graph, and `jni` is then off unless set."""
    jni: bool = True
    """Whether to export the Java entry points beside the C API. With `api: minimal`, only `org.opkiln`'s."""

    @model_validator(mode="before")
    @classmethod
    def _minimal_turns_jni_off(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("api") == "minimal":
            return {"jni": False, **data}
        return data

    @field_validator("jni")
    @classmethod
    def _jni_needs_some_classes(cls, jni: bool, info: ValidationInfo) -> bool:
        if jni and info.data.get("api") == "minimal" and info.data.get("backend") == "eigen":
            raise ValueError(
                "TensorFlow's Java classes need `api: full`, and org.opkiln.Model needs `backend: xnnpack`; "
                "remove `jni`, `api` or `backend`"
            )
        return jni


class Bundle(Section):
    files: str
    """A pattern of helper files that are compiled as one."""
    header: str | None = None
    """A header library of the overlay that narrows them to the dtypes of the nodes that use them."""


class Flex(Section):
    sources: Name
    """The container that holds the delegate's source."""
    worker: Name
    """The container of a TensorFlow wheel whose own interpreter runs Flex ops, for the right answers."""


class SlimRelease(Section):
    """What the slim driver needs to lay its own BUILD files over a release's source."""

    sources: Name
    """The container that holds the source of TensorFlow and its libraries."""
    bazel: Name
    """The container that holds Bazel and clang."""
    protoc: Name
    """The container that holds the protocol buffer compiler."""
    xnnpack: Name | None = None
    """The container that holds XNNPACK's source. Without it, every library has the `eigen` back end."""
    flex: Flex | None = None
    """What a Flex library needs. Without it, .tflite models are refused."""
    wheel_headers: Name | None = None
    """The container that `custom_ops` are compiled against for the wheel. Without it, they are refused."""
    overlay: InnerPath = "bazel/tensorflow-2.14.1"
    """The folder of BUILD files and headers that is laid over this release's source."""
    files: InnerPath
    """A text file that lists the portable kernels, op definitions and helpers: what `index` reads."""
    index: InnerPath
    """The file that `index` writes."""
    always: tuple[Name, ...] = ()
    """Ops that a session adds to every graph."""
    implies: dict[Name, tuple[Name, ...]] = Field(default_factory=dict)
    """Ops that the runtime replaces an op with."""
    brings: dict[Name, tuple[InnerPath, ...]] = Field(default_factory=dict)
    """Files that an op needs though no symbol shows it: the graph passes that replace it."""
    c_api_ops: dict[Name, tuple[InnerPath, InnerPath]] = Field(default_factory=dict)
    """Ops that register through the C API, which `index` cannot see, with their definition and kernel."""
    hot: tuple[str, ...] = ()
    """Patterns of the files to compile for speed. The rest are compiled for size."""
    split: tuple[InnerPath, ...] = ()
    """Kernel files to compile once for each dtype, since several at once would take too much memory."""
    bundles: dict[Name, Bundle] = Field(default_factory=dict)
    """Families of small helper files."""
