"""Run OpenVINO on a graph, and judge its answers against TensorFlow's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from opkiln.errors import BuildError
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.tensors import Shape, node_of
from opkiln.proof.compare import Outputs, compare, magnitude
from opkiln.proof.worker import run_worker
from opkiln.workshop import Workshop

CONTAINER = "openvino-2026.5"
#: By precision: the largest error (relative, for answers above 1), and its largest share of their spread.
TOLERANCES = {"fp32": (1e-5, 1e-3), "fp16": (2e-2, 5e-2)}


@dataclass(frozen=True)
class Port:
    """An input or output of the converted model."""

    name: str
    tensor: str
    shape: Shape = None
    aliases: Sequence[str] = ()


def convert(
    shop: Workshop,
    folder: Path,
    graph: GraphDef,
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    precision: str,
    **job: Any,
) -> str:
    """Write folder/out/model.xml and its answers, folder/openvino.npy. Returns OpenVINO's version."""
    (folder / "out").mkdir(exist_ok=True)
    _mirror_loop_conditions(graph)
    outputs = _at_the_end(graph, outputs)
    (folder / "model.pb").write_bytes(serialize(graph))
    job |= {"inputs": list(map(vars, inputs)), "outputs": list(map(vars, outputs)), "precision": precision}
    with shop.reporter.step("convert and run in OpenVINO"):
        failure = run_job(shop, CONTAINER, "openvino_convert", folder, job)
        if failure:
            raise _refusal(failure["message"], graph)
    return (folder / "version.txt").read_text()


def nodes_read(graph: GraphDef) -> set[str]:
    return {node_of(name) for node in graph.node for name in node.input}


def _at_the_end(graph: GraphDef, outputs: Sequence[Port]) -> list[Port]:
    """OpenVINO takes as outputs only tensors that no node reads, so each of the others gets a copy."""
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
        for node in function.node_def if function.signature.name in conditions else ():
            if node.op == "Less":
                node.op, node.input[:2] = "Greater", [node.input[1], node.input[0]]


def run_job(
    shop: Workshop, container: str, script: str, folder: Path, job: Mapping[str, Any], **options: Any
) -> dict[str, Any] | None:
    """Run a worker that reads job.json. Returns what it put in failure.json, if anything."""
    failure = run_worker(shop, container, script, folder, job, **options)
    return vars(failure) if failure else None


def text_output(name: str) -> BuildError:
    return BuildError(
        f'the output "{name}" is text, which OpenVINO does not compute',
        mend="choose a numeric one, such as probabilities or class_ids",
    )


def _refusal(message: str, graph: GraphDef) -> BuildError:
    listed = re.findall(r"No conversion rule found for operations: (.*)", message)
    ops = [op.strip() for op in ",".join(listed).split(",") if op.strip()]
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


class Judge:
    """Takes the answers a batch at a time, and raises at the first that is too far off."""

    def __init__(self, precision: str, at_least: float = 0.0) -> None:
        self.precision = precision
        self.tolerance = max(TOLERANCES[precision][0], at_least)
        self.share_of_spread = TOLERANCES[precision][1]
        self.error = 0.0
        self.largest = 0.0

    def check(self, expected: Outputs, actual: Outputs, places: Sequence[str] = ()) -> None:
        """`places` says where each row came from."""
        for name, right in expected.items():
            got = actual[name]
            if got.shape != right.shape:
                raise self._failure(f"{name} has the shape {list(got.shape)}, not {list(right.shape)}")
            with np.errstate(invalid="ignore"):
                gaps = np.where(got == right, 0, np.abs(got.astype(np.float64) - right))
            gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
            allowed = self.tolerance * max(magnitude([right]), 1) if right.dtype.kind == "f" else 0
            error = float(gaps.max(initial=0))
            if error > allowed:
                row = np.unravel_index(gaps.argmax(), gaps.shape)[:1]
                place = f", on {places[int(row[0])]}" if places and gaps.shape[:1] == (len(places),) else ""
                raise self._failure(f"{name} is off by {error:.2g} where {allowed:.2g} is allowed{place}")
            self.error, self.largest = max(self.error, error), max(self.largest, magnitude([right]))

    def record(self) -> dict[str, float]:
        """Rounded, since the last digits differ from one CPU to another."""
        error, largest = float(f"{self.error:.1g}"), float(f"{self.largest:.3g}")
        return {"max_abs_error": error, "largest_answer": largest, "tolerance": self.tolerance}

    def check_spread(self, expected: Sequence[Outputs], actual: Sequence[Outputs]) -> None:
        """A small error proves little unless the answers move by much more from input to input."""
        comparison = compare(expected, actual, tolerance=self.share_of_spread)
        if comparison.problems:
            raise BuildError(
                "the proof failed: " + "; ".join(comparison.problems),
                mend="check that the model is trained, or give inputs that it responds to with --samples",
            )

    def _failure(self, cause: str) -> BuildError:
        mend = "use --precision fp32" if self.precision == "fp16" else None
        return BuildError(f"OpenVINO disagrees with TensorFlow: {cause}", mend=mend)
