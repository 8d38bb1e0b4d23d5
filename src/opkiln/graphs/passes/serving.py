"""Open a model at its signatures: they say what is fetched, and where the graph is cut."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from opkiln.errors import InputError, some
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import needed
from opkiln.graphs.ir.signature import PLACEHOLDERS, Signature, TensorSpec, is_training_flag
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.ir.tensors import RESOURCE, full_name, node_of
from opkiln.graphs.passes.cut import Request, open_net
from opkiln.graphs.read.models import ModelFile
from opkiln.graphs.read.signatures import Served, serve


def open_served(
    model: ModelFile, tables: Tables, request: Request, signatures: Sequence[str] = ()
) -> tuple[Net, Request, Served]:
    """The model's whole graph, and the request as its `signatures`, or its default one, fill it in."""
    served = serve(model, signatures)
    request = replace(request, outputs=request.outputs or served.outputs, renamed=served.renamed)
    net = open_net(model, tables, request)
    # Of several signatures, the user may well describe the inputs of only one.
    if served.inputs and (served.owners or not request.inputs):
        request = replace(request, inputs=_inputs(net, request, served))
    return net, request, served


def by_signature(whole: Signature, served: Served, renamed: dict[str, str]) -> dict[str, Signature]:
    """Each signature's share of the tensors. `renamed` has the inputs that the cut gave other names."""
    if not served.owners:
        return {served.names[0]: whole}
    owners = {
        **served.owners,
        **{node_of(new): served.owners.get(node_of(old)) for old, new in renamed.items()},
    }
    for name in (*whole.input_names, *whole.output_names):
        if not owners.get(node_of(name)):
            mend = f"name it as SIGNATURE/KEY, like {served.outputs[0]}, or export one signature"
            raise InputError(f"{name} belongs to no one of the signatures", mend=mend)
    parts = {}
    for signature in served.names:
        inputs, outputs = (
            tuple(spec for spec in side if owners[node_of(spec.name)] == signature)
            for side in (whole.inputs, whole.outputs)
        )
        if not outputs:
            mend = "name one of its outputs too, or leave that signature out"
            raise InputError(f'none of the outputs belongs to the signature "{signature}"', mend=mend)
        parts[signature] = Signature(inputs, outputs)
    return parts


def state_note(kept: Collection[str]) -> list[str]:
    """What `check` says of the variables and tables that stay state."""
    return [f"it keeps state between calls, which the target `reset` puts back: {some(kept)}"] if kept else []


def _inputs(net: Net, request: Request, served: Served) -> list[TensorSpec]:
    """Those that were asked for, those of the signatures that the outputs need, and any other placeholder."""
    asked = {full_name(spec.name): spec for spec in request.inputs}
    listed = [name for name in served.inputs if net.op_of(name) not in ("", "PlaceholderWithDefault")]
    outputs = [name for name in request.outputs if node_of(name) in net.nodes]
    used = needed(net.nodes, outputs, stop=map(node_of, (*asked, *listed)))
    found = {name for name in listed if node_of(name) in used}
    found |= {f"{name}:0" for name, node in used.items() if node.op in PLACEHOLDERS}
    inferred = {
        name: TensorSpec(name)
        for name in sorted(found)
        if net.dtype(name) != RESOURCE and not is_training_flag(net, net.nodes[node_of(name)])
    }
    return list((inferred | asked).values())
