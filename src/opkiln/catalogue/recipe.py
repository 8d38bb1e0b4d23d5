"""recipes/*.yaml: an app, its models, its TensorFlow and its platforms."""

from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from opkiln.catalogue.base import Document, Name, Section, Sha256, Url, matching
from opkiln.catalogue.ios import IosChoices
from opkiln.catalogue.slim import Library
from opkiln.catalogue.upstream import UpstreamChoices

Artifact = Literal["library", "graphs", "demo", "packed", "wheel"]
Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS = get_args(Precision)
TFLITE = ".tflite"
DEFAULT_LITERT = "2.4.1"
FILE_KEYS = ("path", "samples", "labels", "picture")
"""A model's keys that name files of the project."""


def tensor_name(name: str) -> str:
    """`logits` means `logits:0`."""
    return name if name.rpartition(":")[2].isdecimal() and ":" in name else f"{name}:0"


def _ops(value: object) -> object:
    if isinstance(value, str) and value.lower() not in ("models", "all"):
        raise ValueError(f'"{value}" is not `models`, `all` or a list of ops such as [{value}]')
    return value.lower() if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _not_zero(value: float) -> float:
    if not value:
        raise ValueError("pixels cannot be divided by 0")
    return value


TensorName = Annotated[str, Field(min_length=1), AfterValidator(tensor_name)]
Dimension = Annotated[
    Annotated[int, Field(ge=-1)] | None, AfterValidator(lambda size: None if size == -1 else size)
]
ProjectPath = Annotated[
    str, matching(r"[^\0]{1,1000}", "a path"), AfterValidator(lambda path: path.replace("\\", "/"))
]
AppId = Annotated[
    str, matching(r"[A-Za-z][A-Za-z0-9_]*(\.[A-Za-z][A-Za-z0-9_]*)+", "an app id such as com.example.app")
]
Version = Annotated[str, matching(r"(0|[1-9]\d{0,8})(\.(0|[1-9]\d{0,8})){0,3}", "a version such as 1.4.0")]
_OPS_SCHEMA = {"anyOf": [{"enum": ["models", "all"]}, {"type": "array", "items": {"type": "string"}}]}


class Input(Section):
    dtype: Annotated[str, AfterValidator(str.lower)] | None = None
    """A TensorFlow dtype such as float32."""
    shape: tuple[Dimension, ...] | None = None
    """Sizes; null or -1 for one that varies."""


class Image(Section):
    """How the phone demos turn a picture into a float input: (pixel - mean) / std, with pixels in 0..255."""

    mean: Annotated[float, Field(allow_inf_nan=False)] = 0
    """Subtracted from each pixel."""
    std: Annotated[float, Field(allow_inf_nan=False), AfterValidator(_not_zero)] = 255
    """Each pixel is then divided by it. With mean 255, -255 makes black 1 and white 0."""


class Model(Section):
    path: ProjectPath | None = None
    """A frozen graph, SavedModel, checkpoint, .keras, .h5 or .tflite file, relative to the project."""
    url: Url | None = None
    """Where to download the model, instead of `path`. Needs `sha256`."""
    sha256: Sha256 | None = None
    """The hash of the file at `url`."""
    member: ProjectPath | None = None
    """The model's path inside the download, when that is a zip or tar archive."""
    producer: Name | None = None
    """The release of TensorFlow that made the model, and gives its right answers. Inferred when left out."""
    signatures: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_listed)] = ()
    """A SavedModel's signatures to export into one graph. With several, tensors are named `SIGNATURE/KEY`."""
    inputs: dict[TensorName, Input] = Field(default_factory=dict)
    """The tensors that the app feeds. The graph is cut there. Inferred where the model says them."""
    outputs: tuple[TensorName, ...] = ()
    """The tensors that the app fetches; `:0` may be left out. Inferred where the model says them."""
    samples: ProjectPath | None = None
    """An .npz file with arrays `in|<tensor>`, and `out|<tensor>` where known; or one input as .npy."""
    precision: Annotated[Precision, BeforeValidator(_lower)] = "fp32"
    """How large weights are stored. fp16 and int8 need `tolerance`."""
    tolerance: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """The error accepted from `precision` or a .tflite, as a share of each output's spread, such as 0.05."""
    labels: ProjectPath | None = None
    """A text file with one class name a line, for the demos."""
    image: Image = Image()
    """How the phone demos scale pixels for this model."""
    picture: ProjectPath | None = None
    """A PNG or JPEG file to bundle with the phone demos. By default, the first sample is drawn as one."""

    @property
    def is_tflite(self) -> bool:
        return (self.member or self.path or urlsplit(self.url or "").path).lower().endswith(TFLITE)

    @model_validator(mode="before")
    @classmethod
    def _inputs_may_be_bare_names(cls, data: object) -> object:
        inputs = data.get("inputs") if isinstance(data, dict) else None
        if isinstance(inputs, list) and all(isinstance(name, str) for name in inputs):
            inputs = dict.fromkeys(inputs)
        if isinstance(data, dict) and isinstance(inputs, dict):
            return {**data, "inputs": {name: spec or {} for name, spec in inputs.items()}}
        return data

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError("give either `path`, or `url` and `sha256`")
        if (self.url is None) != (self.sha256 is None):
            raise ValueError("`url` and `sha256` go together")
        if self.member and not self.url:
            raise ValueError("`member` names a file inside the archive at `url`")
        return self

    @model_validator(mode="after")
    def _tolerance_needs_precision(self) -> Self:
        if self.tolerance is not None and self.precision == "fp32" and not self.is_tflite:
            raise ValueError("`tolerance` applies only with `precision: fp16` or `precision: int8`")
        return self


class Recipe(Document):
    """An app: its TensorFlow, models, targets and artifacts."""

    tensorflow: Name
    """The app's runtime: the name of a file in releases/."""
    litert: Name | None = None
    """For .tflite models, the app's LiteRT: the V of a container `litert-V`. Default: 2.4.1."""
    targets: Annotated[tuple[Name, ...], Field(min_length=1)]
    """Platforms to build for: names of files in targets/."""
    models: dict[Name, Model] = Field(default_factory=dict)
    """The app's models. Each is published as `<name>.pb`, and they share one library."""
    ops: Annotated[str | tuple[Name, ...], BeforeValidator(_ops), WithJsonSchema(_OPS_SCHEMA)] = "models"
    """`models` for only what the models use, `all`, or a list of extra ops for models downloaded later."""
    custom_ops: Annotated[tuple[ProjectPath, ...], BeforeValidator(_listed)] = ()
    """The C++ files of your own ops, or folders of them. Headers that they include need no entry."""
    artifacts: Annotated[tuple[Artifact, ...], Field(min_length=1)] = ("library", "graphs", "demo")
    """What to publish. `packed` is each model as a .kiln, whose weights are mapped; `wheel` is for pip."""
    version: Version = "1.0.0"
    """That of the wheel and of the AAR's Maven package. Raise it when the models change."""
    library: Library = Field(default_factory=Library)
    """The library's size budget and entry points."""
    app_id: AppId = "org.opkiln.demo"
    """The demo's Android package name or iOS bundle id, and the AAR's Maven group."""
    upstream: UpstreamChoices = Field(default_factory=UpstreamChoices)
    """Other tools than the release's, for a build by TensorFlow's own Bazel rules."""
    ios: IosChoices = Field(default_factory=IosChoices)
    """The app's oldest iOS, and for TensorFlow 1.1 the runtime and Xcode."""

    @property
    def litert_version(self) -> str | None:
        """The app's LiteRT, if the recipe is for one, and so builds a Flex library."""
        has_tflite = any(model.is_tflite for model in self.models.values())
        return self.litert or (DEFAULT_LITERT if has_tflite else None)

    @property
    def ships_library(self) -> bool:
        """Whether the library is published, which the demos and the wheel need too."""
        return not {"library", "demo", "wheel"}.isdisjoint(self.artifacts)
