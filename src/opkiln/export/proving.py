"""Prove an exported GraphDef: on ordinary runs, through its random ops, then at its edges."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from opkiln.errors import BuildError, some
from opkiln.graphs.ir.order import needed
from opkiln.proof.edges import Edge
from opkiln.proof.nodewise import Fault, find_faults
from opkiln.proof.pair import Pair
from opkiln.proof.prove import MismatchError, Proof, motionless, prove
from opkiln.proof.samples import Feeds, Sample
from opkiln.proof.stress import MEND, Stress
from opkiln.proof.wheel import Trial, refusal


@dataclass(frozen=True)
class GraphProof(Proof):
    edge_runs: int
    """How many edge inputs were tried."""
    unproven: list[str]
    """What the proof could not show, in sentences."""
    random: list[str]
    """The random nodes. With any, `samples` holds the answers of the graph with seeds, in one session."""

    def figures(self) -> dict[str, object]:
        return super().figures() | {"edge_runs": self.edge_runs}

    @property
    def random_note(self) -> str:
        return f"proven up to and after its random ops, given seeds for the proof alone: {some(self.random)}"


def prove_export(
    pair: Pair, exported: bytes, samples: list[Sample], edges: Iterable[Edge], random: list[str]
) -> GraphProof:
    """Raise BuildError unless the export is proven. The graphs of `pair` have seeds, and `exported` none."""
    ordinary = [sample.inputs for sample in samples]
    try:
        proof = _prove_random(pair, exported, samples, random) if random else prove(pair.wheel, samples)
    except MismatchError as error:
        fault = _fault(pair, ordinary[0])
        raise BuildError(
            error.message + (f"; {fault}" if fault else ""),
            mend=f"{MEND}; if the output hardly moves between inputs, give samples that move it",
        ) from None
    # A constant output passes only beside moving ones that vouch for every rewrite under it.
    nodes, outputs = pair.lowered.nodes, proof.comparison.outputs
    unvouched = pair.rewritten - needed(nodes, [o.name for o in outputs if not o.constant]).keys()
    for output in outputs:
        if output.constant and unvouched & needed(nodes, [output.name]).keys():
            raise motionless(output.name, pair.wheel)
    stress = Stress(pair, ordinary, proof.comparison)
    stress.run(edges)
    return GraphProof(proof.comparison, proof.samples, proof.tolerance, stress.tried, stress.unproven, random)


def _prove_random(pair: Pair, exported: bytes, samples: list[Sample], random: list[str]) -> Proof:
    """Prove a model with random ops. Their inputs are compared too, since a draw may hide an error."""
    wheel, fetch, feeds = pair.wheel, pair.original.fetch, [sample.inputs for sample in samples]
    draws = [f"{name}:0" for name in random if not pair.flow.gates[name] and name in pair.lowered.nodes]
    unseeded, drawn = pair.in_wheel([Trial(exported, fetch, feeds[:1]), Trial(wheel.graph, draws, feeds)])
    if unseeded.error:
        raise refusal(wheel.description, unseeded.error)
    if (fault := _fault(pair, feeds[0])) and not fault.is_open:
        raise BuildError(f"in {wheel.description}, {fault}", mend=MEND)
    try:
        return prove(wheel, samples)
    except MismatchError:
        if not draws or drawn.error:
            raise
    # Some releases draw other numbers from the same seed. The producer is then given theirs.
    given = [{**inputs, **run.outputs} for inputs, run in zip(feeds, drawn.runs, strict=True)]
    (result,) = pair.producer.run([Trial(pair.plain, fetch, given)])
    if result.error:
        raise BuildError(f"the producer refuses what {some(random)} draws in {wheel.description}", mend=MEND)
    return prove(
        wheel, [replace(s, outputs=run.outputs) for s, run in zip(samples, result.runs, strict=True)]
    )


def _fault(pair: Pair, feeds: Feeds) -> Fault | None:
    executed: frozenset[str] = frozenset()
    if any(pair.flow.gates.values()):
        (result,) = pair.in_wheel([Trial(pair.wheel.graph, pair.original.fetch, [feeds], traced=True)])
        executed = result.runs[0].executed
    return find_faults(pair, [feeds], executed)[0]
