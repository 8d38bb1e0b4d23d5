"""What a model's export step leaves for later steps."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from opkiln.catalogue.project import Build
from opkiln.proof.narrowed import prove_narrowed
from opkiln.proof.prove import Proof, Runner, prove
from opkiln.proof.samples import Sample, load_samples
from opkiln.steps.manifest import ModelFacts
from opkiln.steps.step import Result, Results

KERNELS = TypeAdapter(dict[str, list[dict[str, str]]])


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
        """The proof's inputs, with the pinned wheel's outputs."""
        return load_samples(self.result.path / "samples.npz")

    def prove(self, runner: Runner, mend: str | None = None) -> Proof:
        """Prove whatever runs `proof_graph`. With narrow weights, the recipe's tolerance is the bound."""
        if "tolerance" not in self.facts:
            return prove(runner, self.samples(), mend=mend)
        floats = load_samples(self.result.path / "float32.npz")
        return prove_narrowed(runner, floats, self.facts["precision"], self.facts["tolerance"])

    def kernels(self) -> dict[str, list[dict[str, str]]]:
        """Each op, with the dtypes that its nodes give its type attributes."""
        return KERNELS.validate_json((self.result.path / "kernels.json").read_bytes())


def export_name(model: str) -> str:
    return f"export-{model}"


def export_names(build: Build) -> list[str]:
    return [export_name(model) for model in build.recipe.models]


def used_ops(build: Build, results: Results) -> list[str]:
    return sorted({op for model in build.recipe.models for op in Exported.of(results, model).facts["ops"]})
