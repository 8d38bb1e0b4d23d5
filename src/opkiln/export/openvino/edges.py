"""Give OpenVINO the edge inputs, other sizes and branches that the proof tries on a TensorFlow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from opkiln.errors import BuildError
from opkiln.export.openvino.converter import CONTAINER
from opkiln.export.openvino.exact.mending import GUARD
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.order import Nodes
from opkiln.proof.branches import ControlFlow
from opkiln.proof.compare import Comparison
from opkiln.proof.edges import Edge
from opkiln.proof.pair import Pair
from opkiln.proof.samples import Feeds
from opkiln.proof.stress import Stress
from opkiln.proof.wheel import Run, Trial, TrialResult, run_trials
from opkiln.workshop import Workshop


def run_in_openvino(shop: Workshop, trials: Sequence[Trial]) -> list[TrialResult]:
    """Convert and run each trial's graph, all in one process."""
    results = run_trials(shop, CONTAINER, list(map(_with_packed_outputs, trials)), worker="openvino_trials")
    return [
        TrialResult([_unpacked(run, trial.fetch) for run in result.runs], {})
        for trial, result in zip(trials, results, strict=True)
    ]


def _with_packed_outputs(trial: Trial) -> Trial:
    """End each output with an op of its own: OpenVINO fetches no tensor that is read, or is an input."""
    ends = GraphDef()
    for number, tensor in enumerate(trial.fetch):
        ends.node.add(name=f"opkiln/fetch_{number}", op="Pack", input=[tensor])
    return replace(trial, graph=trial.graph + serialize(ends), fetch=[f"{end.name}:0" for end in ends.node])


def _unpacked(run: Run, fetch: Sequence[str]) -> Run:
    outputs = {name: array[0, ...] for name, array in zip(fetch, run.outputs.values(), strict=False)}
    return replace(run, outputs=outputs)


class SealedFlow(ControlFlow):
    """Counts a branch as a loop: in OpenVINO the tensors inside neither can be fetched."""

    def __init__(self, nodes: Nodes) -> None:
        super().__init__(nodes)
        self.loop_depth = {name: depth + bool(self.gates[name]) for name, depth in self.loop_depth.items()}


@dataclass(frozen=True)
class OpenVinoPair(Pair):
    def in_wheel(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """Run in OpenVINO. It keeps no trace, so the producer tells which branches the same graph takes."""
        results = run_in_openvino(self.wheel.shop, trials)
        if not any(trial.traced for trial in trials):
            return results
        return [_with_trace(*both) for both in zip(results, self.producer.run(trials), strict=True)]


def _with_trace(result: TrialResult, traced: TrialResult) -> TrialResult:
    runs = [replace(run, executed=twin.executed) for run, twin in zip(result.runs, traced.runs, strict=True)]
    return TrialResult(runs, {})


def try_edges(
    pair: OpenVinoPair, ordinary: Sequence[Feeds], comparison: Comparison, edges: Iterable[Edge]
) -> Stress:
    """Run the edges, and raise BuildError at a wrong answer. A run that a guard stops is only warned of."""
    stress = Stress(pair, ordinary, comparison, expected_failure=GUARD)
    try:
        stress.run(edges)
    except BuildError as error:
        error.mend = "replace that node in the model, or do that step outside the model"
        raise
    return stress
