"""What a model's export step leaves for later steps."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal, Protocol

from pydantic import TypeAdapter

from opkiln.catalogue.project import Build
from opkiln.graphs.ir.signature import TensorEntry
from opkiln.proof.calls import Player, Sessions, prove_calls, read_calls, runs_of
from opkiln.proof.narrowed import prove_narrowed, prove_narrowed_calls
from opkiln.proof.prove import Proof, Runner, prove
from opkiln.proof.samples import Sample, load_samples
from opkiln.steps.manifest import ModelFacts
from opkiln.steps.step import Result, Results, Work

Kernels = dict[str, list[dict[str, str]]]
"""Each op of a model, with the dtypes that its nodes give its type attributes."""
CALLS = "calls.json"
_KERNELS, _KERNELS_FILE = TypeAdapter(Kernels), "kernels.json"


class ModelRunner(Runner, Player, Protocol):
    """Runs any model."""


@dataclass(frozen=True)
class Exported:
    model: str
    result: Result

    @classmethod
    def of(cls, results: Results, model: str) -> "Exported":
        return cls(model, results[export_name(model)])

    @property
    def graph(self) -> Path:
        return self.result.dist / f"{self.model}.pb"

    @property
    def proof_graph(self) -> Path:
        """The graph that gives the samples' outputs, run after run. Random ops have seeds in it."""
        return self.result.path / "seeded.pb" if "random" in self.facts else self.graph

    @property
    def facts(self) -> ModelFacts:
        return self.result.record["models"][self.model]

    def samples(self) -> list[Sample]:
        """The proof's inputs, with the pinned wheel's outputs. Of `calls`, those that come first."""
        if sessions := self.calls():
            return runs_of([list(takewhile(lambda call: call.does == "run", sessions[0]))])
        return load_samples(self.result.path / "samples.npz")

    def calls(self) -> Sessions:
        """With state or several signatures, the proof's calls, with the wheel's answers in float32."""
        return read_calls(self.result.path / CALLS) if (self.result.path / CALLS).exists() else ()

    def tensors(self, side: Literal["inputs", "outputs"]) -> list[TensorEntry]:
        """Those of the signature that `samples` runs."""
        signatures = self.facts.get("signatures", {})
        if len(signatures) < 2:
            return self.facts[side]
        own = signatures[self.calls()[0][0].signature][side]
        return [tensor for tensor in self.facts[side] if tensor["name"] in own]

    def prove(self, runner: ModelRunner, mend: str | None = None) -> Proof:
        """Prove whatever runs `proof_graph`. With narrow weights, the recipe's tolerance is the bound."""
        sessions = self.calls()
        if sessions and "tolerance" in self.facts:
            return prove_narrowed_calls(runner, sessions, self.facts["precision"], self.facts["tolerance"])
        if sessions:
            return prove_calls(runner, sessions, mend)[0]
        if "tolerance" not in self.facts:
            return prove(runner, self.samples(), mend=mend)
        floats = load_samples(self.result.path / "float32.npz")
        return prove_narrowed(runner, floats, self.facts["precision"], self.facts["tolerance"])

    def kernels(self) -> Kernels:
        return read_kernels(self.result)


def write_kernels(work: Work, kernels: Kernels) -> None:
    (work.out / _KERNELS_FILE).write_bytes(_KERNELS.dump_json(kernels))


def read_kernels(result: Result) -> Kernels:
    return _KERNELS.validate_json((result.path / _KERNELS_FILE).read_bytes())


def export_name(model: str) -> str:
    return f"export-{model}"


def export_names(build: Build) -> list[str]:
    return [export_name(model) for model in build.recipe.models]


def used_ops(build: Build, results: Results) -> list[str]:
    return sorted({op for model in build.recipe.models for op in Exported.of(results, model).facts["ops"]})
