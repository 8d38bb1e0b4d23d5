"""Prove an exported GraphDef: on ordinary runs, through its random ops, then at its edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from opkiln.errors import BuildError, some
from opkiln.export.sequences import Script
from opkiln.export.source import FrozenModel
from opkiln.graphs.ir.order import needed
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.ir.tensors import to_array
from opkiln.graphs.passes.handles import uses_of
from opkiln.proof.branches import ControlFlow
from opkiln.proof.calls import Sessions, prove_calls
from opkiln.proof.compare import Comparison, gap
from opkiln.proof.drift import drift_notes
from opkiln.proof.edges import Edge, edge_inputs
from opkiln.proof.nodewise import NodeFault, find_faults
from opkiln.proof.pair import Pair
from opkiln.proof.prove import MismatchError, Proof, motionless, prove, with_answers
from opkiln.proof.samples import Feeds, Sample
from opkiln.proof.stress import MEND, Stress
from opkiln.proof.wheel import Trial, refusal

#: With random ops each edge input takes a session of its own, and that of a training step is slow to make.
_MOST_FRESH = 32


@dataclass(frozen=True)
class GraphProof(Proof):
    edge_runs: int
    """How many edge inputs were tried."""
    unproven: list[str]
    """What the proof could not show, in sentences."""
    random: list[str]
    """The random nodes. With any, `samples` holds the answers of the graph with seeds, in one session."""
    calls: Sessions = ()
    """With state or several signatures, the sequences of calls, with the exported graph's answers."""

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
        raise _blamed(error, _fault(pair, ordinary[0])) from None
    _require_movement(pair, proof.comparison)
    stress = Stress(pair, ordinary, proof.comparison)
    stress.run(edges)
    return GraphProof(proof.comparison, proof.samples, proof.tolerance, stress.tried, stress.unproven, random)


def prove_script(
    pair: Pair,
    exported: bytes,
    source: FrozenModel,
    script: Script,
    points: Sequence[float],
    random: list[str],
) -> GraphProof:
    """Prove the sequences of calls, and then each signature at its edges, from the state as it was saved."""
    if random:
        replace(pair.wheel, graph=exported).play(script.sessions)
    pairs = {name: _alone(pair, source.parts[name]) for name in script.references}
    ordinary = {name: [sample.inputs for sample in script.references[name].samples] for name in pairs}
    try:
        proof, answered = prove_calls(pair.wheel, script.sessions)
    except MismatchError as error:
        faults = (_fault(pairs[name], ordinary[name][0]) for name in pairs)
        raise _blamed(error, next(filter(None, faults), None)) from None
    moving = {output.name for output in proof.comparison.outputs if not output.constant}
    for part in source.parts.values():
        if part.inputs and not source.state and moving.isdisjoint(part.output_names):
            raise motionless(part.output_names[0], pair.wheel)
    _require_movement(pair, proof.comparison, _changed_state(pair, source, answered))
    tried, unproven = 0, drift_notes(answered)
    for name, part in source.parts.items():
        if name in pairs:
            stress = Stress(pairs[name], ordinary[name], proof.comparison)
            edges = chain(script.references[name].edges, edge_inputs(part, ordinary[name][0], points))
            stress.run(islice(edges, _MOST_FRESH if random else None))
            tried, unproven = tried + stress.tried, [*unproven, *stress.unproven]
        elif part.inputs:
            unproven.append(f'the signature "{name}" was run among the other calls, and on no edge inputs')
    return GraphProof(proof.comparison, proof.samples, proof.tolerance, tried, unproven, random, answered)


def _alone(pair: Pair, signature: Signature) -> Pair:
    """The pair for runs of one signature."""
    nodes = needed(pair.nodes, [*signature.input_names, *signature.output_names])
    original = replace(pair.original, fetch=signature.output_names)
    return replace(pair, original=original, nodes=nodes, flow=ControlFlow(nodes))


def _changed_state(pair: Pair, source: FrozenModel, sessions: Sessions) -> list[str]:
    """The writes to the variables that the calls changed, which vouch for rewrites as outputs do."""
    if source.state is None:
        return []
    (read,) = (call for calls in sessions for call in calls if call.does == "read")
    changed = []
    for tensor in source.state.tensors:
        first = to_array(source.saved[tensor.handle][0])
        if tensor.read not in read.uncompared and (first is None or gap(first, read.outputs[tensor.read])):
            changed.append(tensor.handle)
    net = pair.lowered
    return [use.node.name for use in uses_of(net.nodes, net.tables, changed) if use.writes]


def _require_movement(pair: Pair, comparison: Comparison, writes: Sequence[str] = ()) -> None:
    """A constant output passes only beside moving ones that vouch for every rewrite under it."""
    nodes, outputs = pair.lowered.nodes, comparison.outputs
    moving = [*writes, *(output.name for output in outputs if not output.constant)]
    unvouched = pair.rewritten - needed(nodes, moving).keys()
    for output in outputs:
        if output.constant and (not moving or unvouched & needed(nodes, [output.name]).keys()):
            raise motionless(output.name, pair.wheel)


def _blamed(error: MismatchError, fault: NodeFault | None) -> BuildError:
    return BuildError(
        error.message + (f"; {fault}" if fault else ""),
        mend=f"{MEND}; if the output hardly moves between inputs, give samples that move it",
    )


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
    return prove(wheel, with_answers(samples, [run.outputs for run in result.runs]))


def _fault(pair: Pair, feeds: Feeds) -> NodeFault | None:
    executed: frozenset[str] = frozenset()
    if any(pair.flow.gates.values()):
        (result,) = pair.in_wheel([Trial(pair.wheel.graph, pair.original.fetch, [feeds], traced=True)])
        executed = result.runs[0].executed
    return find_faults(pair, [feeds], executed)[0]
