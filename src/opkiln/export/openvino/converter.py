"""Have OpenVINO convert a graph and run the result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opkiln.errors import BuildError
from opkiln.export.openvino.exact.mending import GUARD
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.tensors import Shape, node_of
from opkiln.proof.worker import run_worker
from opkiln.workshop import Workshop

CONTAINER = "openvino-2026.5"


@dataclass(frozen=True)
class Endpoint:
    """An input or output of the converted model."""

    name: str
    tensor: str
    shape: Shape = None
    aliases: Sequence[str] = ()


def convert(
    shop: Workshop,
    folder: Path,
    graph: GraphDef,
    inputs: Sequence[Endpoint],
    outputs: Sequence[Endpoint],
    precision: str,
    runs: int | None = None,
) -> str:
    """Write folder/out/model.xml and its answers, folder/openvino.npy. Returns OpenVINO's version.

    It answers `runs` sets of inputs from folder/feeds.npy, or else folder/rows.jsonl.
    """
    _mirror_loop_conditions(graph)
    outputs = _at_the_end(graph, outputs)
    (folder / "model.pb").write_bytes(serialize(graph))
    job = {
        "inputs": list(map(vars, inputs)),
        "outputs": list(map(vars, outputs)),
        "precision": precision,
        "runs": runs,
    }
    with shop.reporter.step("convert and run in OpenVINO"):
        failure = run_worker(shop, CONTAINER, "openvino_convert", folder, job)
        if failure:
            raise _refusal(failure.message, graph)
    return (folder / "version.txt").read_text()


def nodes_read(graph: GraphDef) -> set[str]:
    return {node_of(name) for node in graph.node for name in node.input}


def _at_the_end(graph: GraphDef, outputs: Sequence[Endpoint]) -> list[Endpoint]:
    """Give each output that a node reads a copy: OpenVINO takes only tensors that no node reads."""
    read = nodes_read(graph)
    ports = []
    for number, port in enumerate(outputs):
        if node_of(port.tensor) in read:
            copy = graph.node.add(name=f"opkiln/output_{number}", op="Identity", input=[port.tensor])
            port = replace(port, tensor=f"{copy.name}:0")
        ports.append(port)
    return ports


def _mirror_loop_conditions(graph: GraphDef) -> None:
    """Write `i < n` as `n > i`. OpenVINO fuses loops of the first form, which breaks a masked RNN."""
    conditions = {node.attr["cond"].func.name for node in graph.node if node.op.endswith("While")}
    for function in graph.library.function:
        if function.signature.name not in conditions:
            continue
        for node in function.node_def:
            if node.op == "Less":
                node.op, node.input[:2] = "Greater", [node.input[1], node.input[0]]


def _refusal(message: str, graph: GraphDef) -> BuildError:
    listed = re.findall(r"No conversion rule found for operations: (.*)", message)
    ops = [op.strip() for op in ",".join(listed).split(",") if op.strip()]
    if guarded := re.search(rf"([^\s']+)/{GUARD}", message):
        return BuildError(
            f'the proof gives "{guarded[1]}" an integer too large for the 32 bits of OpenVINO',
            mend="reduce it before the model, or give samples in which it is smaller",
        )
    if not ops:
        lines = [line for line in message.splitlines() if line.strip()]
        lost = "Output for tensor name" in message
        mend = "leave out any output that only repeats an input" if lost else None
        return BuildError("OpenVINO cannot convert or run the model", log=lines[-20:], mend=mend)
    where = {node.op: f' "{node.name}"' for node in reversed(graph.node)}
    return BuildError(
        "OpenVINO does not support " + "; ".join(op + where.get(op, "") for op in ops),
        mend="choose an earlier tensor with --output, or build the model without that op",
    )
