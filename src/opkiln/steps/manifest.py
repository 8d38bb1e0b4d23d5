"""The types of manifest.json, and of each step's part of it. Both hold no times, hosts or host paths."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, cast, get_args

from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from opkiln.errors import InputError
from opkiln.graphs.ir.signature import Signature, TensorEntry

MANIFEST = "manifest.json"
LIBRARY = "libtensorflow_inference.so"
Evidence = Literal["rendered", "built", "ran"]
"""From the weakest to the strongest."""


class RuleCount(TypedDict):
    rule: str
    nodes: int


class BackendShare(TypedDict):
    share: float
    """Of the model's work, reckoned from its graph, what the CPU back end takes."""
    left: dict[str, float]
    """By op, the share that stays with TensorFlow's kernels."""


class GpuFacts(TypedDict):
    copies_per_run: int
    """The tensors copied to or from the device in one forced run, weights aside."""


class SignatureFacts(TypedDict):
    inputs: list[str]
    outputs: list[str]


class StateEntry(TensorEntry):
    read: str
    """The tensor that gives its value."""
    restore: str
    """The tensor that takes a value for it."""


class StateFacts(TypedDict):
    tensors: list[StateEntry]
    reset: str
    """The target that puts the state back as it was saved."""
    restore: str
    """The target that sets it to what is fed."""


class ModelFacts(TypedDict, total=False):
    inputs: list[TensorEntry]
    outputs: list[TensorEntry]
    signatures: dict[str, SignatureFacts]
    """Which of the inputs and outputs belong to each."""
    state: StateFacts
    columns: list[str]
    precision: str
    tolerance: float
    """The error that the recipe accepts, if the graph has narrow weights."""
    producer: str
    rewrites: list[RuleCount]
    ops: dict[str, list[str]]
    """Each with its dtypes."""
    backend: BackendShare
    gpu: GpuFacts
    parity: dict[str, Mapping[str, object]]
    """By what ran the model, the figures of that proof."""
    random: list[str]
    """The nodes that draw random numbers, if there are any."""
    unproven: list[str]
    """What the proof could not show, if anything."""


class Inventory(TypedDict):
    """What a library can run, for `check --library`."""

    tables: str
    """The release that defines its ops."""
    kernels: dict[str, list[dict[str, str]]]
    """By op, the dtypes that each of its kernels requires of some type attributes."""
    casts: list[str] | None
    """The dtypes between which Cast works; null for all."""


class OutputFile(TypedDict):
    sha256: str
    size: int


class FoundInputs(TypedDict, total=False):
    """Digests of inputs that are known only once a step has run."""

    ndk: str
    libraries: dict[str, str]
    custom_ops: dict[str, str]
    """By path, the sha256 of each source file and header."""


class Inputs(FoundInputs):
    recipe: str
    target: str
    release: str
    models: dict[str, str]
    containers: dict[str, str]


@with_config(ConfigDict(extra="forbid"))
class _Findings(TypedDict, total=False):
    library: str
    """The path of the library among the outputs."""
    build_id: str
    """That of an ELF library, and of its file in symbols/."""
    glibc: str
    """The oldest that loads a Linux library and its demo."""
    models: dict[str, ModelFacts]
    ops: list[str]
    inventory: Inventory
    sizes: dict[str, dict[str, int]]
    versions: dict[str, str]
    source: dict[str, str | None]
    commands: list[str]


class Record(_Findings, total=False):
    """What one step adds to the manifest."""

    evidence: Evidence
    checks: list[str]
    warnings: list[str]
    notes: list[str]
    inputs: FoundInputs


class Manifest(_Findings):
    schema: int
    opkiln: str
    recipe: str
    target: str
    tensorflow: str
    driver: str
    evidence: Evidence
    checks: list[str]
    warnings: list[str]
    notes: list[str]
    inputs: Inputs
    outputs: dict[str, OutputFile]


RECORDS, MANIFESTS = TypeAdapter(Record), TypeAdapter(Manifest)


def read_manifest(folder: Path) -> Manifest:
    return MANIFESTS.validate_json((folder / MANIFEST).read_bytes())


def library_of(manifest: Manifest) -> str:
    """The path of a build's library. The first release wrote none."""
    return manifest.get("library", LIBRARY)


def signature_facts(whole: Signature, parts: Mapping[str, Signature]) -> ModelFacts:
    """A model's inputs and outputs, and which of them belong to each of its signatures."""
    return {
        "inputs": [spec.as_data() for spec in whole.inputs],
        "outputs": [spec.as_data() for spec in whole.outputs],
        "signatures": {
            name: {"inputs": part.input_names, "outputs": part.output_names} for name, part in parts.items()
        },
    }


def weakest(found: Iterable[Evidence]) -> Evidence:
    return min(found, key=get_args(Evidence).index)


def merged(records: Iterable[Mapping[str, object]]) -> dict[str, object]:
    """Join records: the weakest evidence wins, lists of remarks add up, and mappings merge key by key."""
    whole: dict[str, object] = {}
    for record in records:
        for key, value in record.items():
            below = whole.get(key, value)
            if key == "evidence":
                value = weakest(cast(list[Evidence], [below, value]))
            elif (
                key in ("checks", "warnings", "notes") and isinstance(below, list) and isinstance(value, list)
            ):
                value = list(dict.fromkeys(below + value))
            whole[key] = _overlay(below, value)
    return whole


def _overlay(below: object, above: object) -> object:
    if isinstance(below, Mapping) and isinstance(above, Mapping):
        return {**below, **{key: _overlay(below.get(key), value) for key, value in above.items()}}
    return above


def require_published(folder: Path, name: str) -> Path:
    """A file that a folder's manifest lists."""
    if not (folder / name).is_file():
        raise InputError(f"{name} is missing", where=str(folder), mend="copy it here from the build's folder")
    return folder / name
