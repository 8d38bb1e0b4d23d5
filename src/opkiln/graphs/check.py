"""Every reason why a model will not run on a runtime, and which of them `export` can mend."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opkiln.errors import some
from opkiln.graphs.findings import Finding, describe, from_failures, with_cuts
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import MAKE_SMALLER, GraphDef, NodeDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import needed
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tables import Table, version_key
from opkiln.graphs.ir.tensors import node_of
from opkiln.graphs.ir.training import training_nodes
from opkiln.graphs.passes import state
from opkiln.graphs.passes.access import KEPT, Contents, state_of
from opkiln.graphs.passes.assets import asset_files
from opkiln.graphs.passes.bypass import Bypass
from opkiln.graphs.passes.cut import (
    Request,
    cut,
    how_to_find_outputs,
    known_as,
    renamings,
    resolve,
    unfed_problems,
)
from opkiln.graphs.passes.functions import inline
from opkiln.graphs.passes.lower import Lowering
from opkiln.graphs.passes.older import fit_state
from opkiln.graphs.passes.prepare import Rewrites, prepare
from opkiln.graphs.passes.serving import by_signature, open_served, state_note
from opkiln.graphs.passes.startup import started
from opkiln.graphs.passes.uses import holds_list
from opkiln.graphs.read.keras import AS_SAVED_MODEL, foreign_layers, is_stateful
from opkiln.graphs.read.models import ModelFile, blaming, read_model
from opkiln.graphs.read.producers import choose_producer
from opkiln.graphs.support.offload import offload_faults
from opkiln.graphs.support.runtime import Runtime
from opkiln.graphs.support.shipped import ShippedKernels

_LOWERS_STATELESS_FROM = (1, 15)
_IF_INFERRED = "export mends it only if TensorFlow infers more"
_NO_SHAPES = "that depends on shapes which only TensorFlow can infer"
_NO_OUTPUTS = "no output can be inferred, so name those that the app needs with --output"
_NO_OPS = "a Keras file shows no ops until Keras has made its graph"


@dataclass(frozen=True)
class Report:
    runtime: str
    signature: Signature
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubt: str = ""
    """What could not be judged, and may yet overturn `fixable`."""

    @property
    def ops_to_add(self) -> list[str]:
        """What a shipped library's recipe would need under `ops`."""
        return sorted({f.op for f in self.findings if f.is_of_library and not f.fixable})

    @property
    def runs(self) -> bool:
        return not self.findings

    @property
    def fixable(self) -> bool:
        """Whether `export` is needed, and nothing that was found rules it out."""
        return not self.runs and all(finding.fixable for finding in self.findings)

    def as_data(self) -> dict[str, object]:
        return {
            "runs": self.runs,
            "fixable": self.fixable,
            **({"doubt": self.doubt} if self.doubt and not self.runs else {}),
            "findings": [finding.as_data() for finding in self.findings],
            "inputs": [spec.as_data() for spec in self.signature.inputs],
            "outputs": [spec.as_data() for spec in self.signature.outputs],
            "notes": self.notes,
            "warnings": self.warnings,
            **({"ops_to_add": self.ops_to_add} if self.ops_to_add else {}),
        }

    def text(self, path: Path) -> str:
        lines = [f"{path} {self._verdict}"]
        lines += [f"  input   {spec}" for spec in self.signature.inputs]
        lines += [f"  output  {spec}" for spec in self.signature.outputs]
        lines += [*describe(self.findings), *(f"warning: {warning}" for warning in self.warnings)]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join([*lines, *self.mend])

    @property
    def _verdict(self) -> str:
        if self.runs:
            return f"shows no reason not to run in {self.runtime}"
        if not self.fixable and self.doubt:
            return f"will not run in {self.runtime}, and export cannot mend all of it: {self.doubt}"
        if not self.fixable:
            return f"will not run in {self.runtime}, and export cannot mend it"
        if self.doubt:
            return f"will not run in {self.runtime}, but export may mend it: {self.doubt}"
        return f"will not run in {self.runtime}, but export can mend it"

    @property
    def mend(self) -> list[str]:
        """The line that says what a shipped library's recipe lacks, if anything."""
        if not self.ops_to_add:
            return []
        return [
            f"mend: add `ops: [{', '.join(self.ops_to_add)}]` to the recipe, or this model to its `models`, "
            "and ship the library that it then builds"
        ]


def check_file(
    path: Path,
    runtime: Runtime,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    signatures: Sequence[str] = (),
) -> Report:
    with blaming(path):
        request = Request([TensorSpec(name) for name in inputs], outputs)
        return check(read_model(path), runtime, request, signatures)


def check(
    model: ModelFile,
    runtime: Runtime,
    request: Request,
    signatures: Sequence[str] = (),
    shipped: ShippedKernels | None = None,
) -> Report:
    """Judge a model, changing its graph. What is fixable is found by trying the rewrites, unproven.

    For a `shipped` library, a model that is no frozen graph is judged as it would be exported.
    """
    notes = [*model.notes, *runtime.caveats]
    is_frozen = model.kind == "frozen graph"
    unfrozen = Finding("", "", "format", f"an app loads a frozen graph, and this is a {model.kind}", True)
    if model.graph is None:
        layers, caveats = _judge_layers(model.path)
        return Report(
            runtime.name, Signature(), [unfrozen, *layers], notes + caveats, [], "" if layers else _NO_OPS
        )
    net, request, served = open_served(model, runtime.tables, request, signatures)
    signature = resolve(net, request)
    by_signature(signature, served, {})
    notes += served.notes
    if not signature.outputs and not is_frozen:
        lost = Finding("", "", "format", f"no output can be inferred; {how_to_find_outputs(model)}", False)
        return Report(runtime.name, signature, [unfrozen, lost], notes)
    if not signature.outputs:
        notes.append("no output could be inferred, so every node was judged as if it were needed")
    rewrites = Rewrites()
    producer = runtime.tables[choose_producer(runtime.catalogue, model).tables]
    found: list[Finding] = []
    made_for: dict[str, str] = {}
    if is_frozen:
        found, made_for = _as_it_is(net, model.graph, runtime, signature, shipped)
        if not request.inputs and (flags := [finding for finding in found if finding.kind == "unfed-input"]):
            found = [finding for finding in found if finding not in flags]
            notes.append(f"the app must also feed the training flag {flags[0].node}, which export removes")
    renamed, fed, excess, contents = dict(request.renamed), signature, None, Contents()
    if signature.outputs:  # From here on it is the graph as `export` would lower it, with blank weights.
        trimmed = cut(net, model.graph, signature)
        renamed, fed, excess = renamed | trimmed.renamed, trimmed.signature, state.excess(trimmed.needed())
        notes += [f"on export, the graph is {line}" for line in trimmed.changes]
        contents = state.blank_contents(trimmed.nodes) if model.meta is not None else {}
        net = prepare(trimmed, net.tables, contents, asset_files(model), rewrites)
        notes += state_note(contents)
    notes += [f"on export, {line}" for line in renamings(renamed, fed).values()]
    if shipped and not is_frozen:
        notes.append("the model was judged by the graph that `export` or `build` makes of it")
    elif not is_frozen:
        found = [unfrozen, *_node_findings(net, runtime, net.nodes, net.nodes)]
    refusals = lower_or_refuse(net, runtime, fed, rewrites, producer=producer, trusting=True)
    found = [*_version_findings(model.graph, runtime), *_with_verdicts(found, refusals, made_for)]
    if shipped and (found or not is_frozen):
        exported = (
            net if refusals else started(net, runtime, fed, state_of(net.nodes, contents, ()), contents)
        )
        found = _with_lacks(found, _lacks(exported, shipped, exported.nodes.values(), exported.nodes))
    if excess:
        found.append(Finding("", "", "size", excess, False, MAKE_SMALLER.capitalize()))
    return Report(
        runtime.name, signature, found, notes, _warnings(rewrites), _doubt(signature, found, rewrites)
    )


def lower_or_refuse(
    net: Net,
    runtime: Runtime,
    signature: Signature,
    rewrites: Rewrites,
    *,
    producer: Table | None = None,
    trusting: bool = False,
) -> list[Finding]:
    """Lower a prepared graph. Returns what stops it; with `trusting`, not what more shapes might mend."""
    refusals = _missing_parts(net, net.nodes, signature, fixable=False)
    bypass = Bypass(net, signature)
    # A model with state may well be meant to train.
    keeps_state = any(KEPT in node.attr for node in net.nodes.values())
    if not keeps_state and (training := training_nodes(net, signature.output_names)):
        rewrites.warnings.append(
            f"the graph was saved in training mode: it drops values or normalises by the batch at "
            f"{some(training)}. For inference, build it with training off, restore the weights, and save that"
        )
    fit_state(net, runtime, rewrites)
    lowering = Lowering(net, runtime, producer or runtime.tables.newest, signature.output_names, rewrites)
    failures = lowering.run()
    if signature.outputs:
        net.nodes = needed(net.nodes, [*signature.input_names, *signature.output_names])
    rewrites.warnings += lowering.warnings()
    open_cases = net.nodes.keys() - {finding.node for finding in refusals}
    failures = [failure for failure in failures if failure.node in open_cases]
    if trusting and (doubts := [failure for failure in failures if failure.for_want_of_shapes]):
        first = doubts[0]
        rewrites.warnings.append(f"{first.op} ({first.node}): {_IF_INFERRED}; here {first.reason}")
        # A list that stays a list stops every node that it passes through.
        lists_wait = any(holds_list(net, net.nodes[doubt.node]) for doubt in doubts)
        waiting = {f.node for f in failures if lists_wait and holds_list(net, net.nodes[f.node])}
        failures = [f for f in failures if not f.for_want_of_shapes and f.node not in waiting]
    faults = [Finding(f.node, f.op, "offload", f.message, False) for f in offload_faults(net, runtime.pinned)]
    return with_cuts(refusals + from_failures(failures), bypass) + faults


def _judge_layers(path: Path) -> tuple[list[Finding], list[str]]:
    """The findings and notes for a Keras model."""
    custom, has_lambda = foreign_layers(path)
    findings = [
        Finding(name, kind, "not-in-graph", f"the file lacks the code of {kind}; {AS_SAVED_MODEL}", False)
        for name, kind in custom
    ]
    notes = ["its ops are not judged yet: `export` has Keras build the graph, and then judges them"]
    if is_stateful(path):
        notes.append(
            "its stateful layers keep their state from call to call, where the runtime has variables"
        )
    if has_lambda:
        notes.append(f"a Lambda layer may not load elsewhere. If export refuses it: {AS_SAVED_MODEL}")
    return findings, notes


def _version_findings(graph: GraphDef, runtime: Runtime) -> list[Finding]:
    version = runtime.table.graph_def_version
    if graph.versions.min_consumer <= version and version not in graph.versions.bad_consumers:
        return []
    message = f"{runtime.release} reads graph version {version}, which this graph's `versions` rule out"
    return [Finding("", "", "version", message, True)]


def _as_it_is(
    net: Net, graph: GraphDef, runtime: Runtime, signature: Signature, shipped: ShippedKernels | None
) -> tuple[list[Finding], dict[str, str]]:
    """The findings for the file as it stands, and the call that each node made by inlining is for."""
    found: list[Finding] = []
    made_for: dict[str, str] = {}
    if graph.library.function:
        inlined = inline({name: copied(node) for name, node in net.nodes.items()}, graph, runtime.tables)
        if shipped:
            found += _lacks(net, shipped, inlined.calls, ())
        for call in inlined.calls:
            if cause := _call_problem(net, call, runtime):
                cause += "; it calls into the graph's functions"
                found.append(Finding(call.name, call.op, "function", cause, True))
        net = Net(needed(inlined.nodes, inlined.nodes), runtime.tables, net.graph_version)
        made_for = inlined.scaffolding
    fed = {node_of(name) for name in signature.input_names}
    reached = needed(net.nodes, signature.output_names, stop=fed) if signature.outputs else net.nodes
    live = [name for name in reached if name not in fed]
    own = [name for name in net.nodes if name not in made_for]
    found += _node_findings(net, runtime, own, live)
    if shipped:
        found += _lacks(net, shipped, (net.nodes[name] for name in own), set(live))
    return found + _missing_parts(net, live, signature, fixable=True), made_for


def _call_problem(net: Net, call: NodeDef, runtime: Runtime) -> str | None:
    """Why the release cannot load a node that calls a function, whatever that function holds."""
    if not runtime.tables.op(call.op):
        return None
    for problem in runtime.problems(net, call):
        if call.op not in runtime.table or problem.kind in ("unknown-attr", "missing-attr"):
            return problem.message
    is_too_old = version_key(runtime.table.version) < _LOWERS_STATELESS_FROM
    if is_too_old and call.op.startswith("Stateless") and attrs.get(call, "_lower_using_switch_merge"):
        return f"{runtime.release} cannot lower {call.op} to Switch and Merge, as this node asks"
    return None


def _node_findings(net: Net, runtime: Runtime, names: Iterable[str], live: Iterable[str]) -> list[Finding]:
    needed_names = set(live)
    return [
        Finding(name, net.nodes[name].op, problem.kind, problem.message, True)
        for name in names
        for problem in runtime.problems(net, net.nodes[name])
        if problem.certain and (problem.at_load or name in needed_names)
    ]


def _lacks(
    net: Net, shipped: ShippedKernels, nodes: Iterable[NodeDef], live: Collection[str]
) -> list[Finding]:
    """The nodes that a library has no kernel for. An op that no release defines is reported as such."""
    return [
        Finding(node.name, node.op, problem.kind, problem.message, True, is_of_library=True)
        for node in nodes
        if net.tables.op(node.op) and (problem := shipped.problem(net, node))
        if problem.at_load or node.name in live
    ]


def _with_lacks(found: list[Finding], lacks: list[Finding]) -> list[Finding]:
    """Put in what the library would still lack after an export, for the nodes that nothing else rules out."""
    lost = {finding.node for finding in found if not finding.fixable}
    left = [replace(finding, fixable=False) for finding in lacks if finding.node not in lost]
    causes = {finding.cause for finding in left}
    others = [f for f in found if not f.is_of_library or (f.fixable and f.cause not in causes)]
    return others + left


def _missing_parts(net: Net, names: Collection[str], signature: Signature, *, fixable: bool) -> list[Finding]:
    found = [
        Finding(node.name, node.op, problem.kind, problem.message, fixable)
        for node, problem in state.state_problems(net, names)
    ]
    unfed = list(unfed_problems(net, names, signature)) if signature.outputs else []
    inputs = [*(known_as(net, name) for name in signature.input_names), *(f"{n.name}:0" for n, _ in unfed)]
    advice = f"Name all the inputs: {shlex.join(word for name in inputs for word in ('--input', name))}"
    return found + [
        Finding(n.name, n.op, problem.kind, problem.message, fixable, advice) for n, problem in unfed
    ]


def _doubt(signature: Signature, found: list[Finding], rewrites: Rewrites) -> str:
    if not signature.outputs:
        return _NO_OUTPUTS
    lacks_shapes = any(_IF_INFERRED in warning for warning in rewrites.warnings)
    return _NO_SHAPES if lacks_shapes and all(finding.fixable for finding in found) else ""


def _warnings(rewrites: Rewrites) -> list[str]:
    """Where the results may differ after an export, and where they would without one."""
    unmended = {cause for name, cause in rewrites.mended.items() if "/opkiln/" not in name}
    return [*rewrites.warnings, *(f"{cause}; export mends it" for cause in sorted(unmended))]


def _with_verdicts(found: list[Finding], refusals: list[Finding], made_for: dict[str, str]) -> list[Finding]:
    """Mark the findings whose nodes cannot be rewritten, and add what only trying has brought to light."""
    by_node = {made_for.get(refusal.node, refusal.node): refusal for refusal in reversed(refusals)}
    judged = [
        finding.refused(by_node[finding.node]) if finding.node in by_node else finding for finding in found
    ]
    known = {(finding.node, finding.kind) for finding in found}
    marked = {finding.node for finding in found}
    new = [r for r in refusals if (r.node, r.kind) not in known and made_for.get(r.node) not in marked]
    return judged + [replace(refusal, node=made_for.get(refusal.node, refusal.node)) for refusal in new]
