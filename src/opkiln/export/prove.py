"""The proof: the exported bytes, in the pinned release's C++ session, give the producer's answers."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from opkiln.errors import BuildError
from opkiln.export.source import Source
from opkiln.graphs.ir.order import MERGE, SWITCH, needed
from opkiln.graphs.ir.tensors import STRING, numpy_dtype
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.compare import Comparison, compare
from opkiln.proof.samples import Sample
from opkiln.proof.wheel import Trial, run_trials
from opkiln.workshop import Workshop

#: At most this many tensors are fetched to find where two graphs part.
_MOST_WATCHED = 300


@dataclass(frozen=True)
class Proof:
    comparison: Comparison
    samples: list[Sample]
    """The inputs, with the pinned release's outputs."""


def prove(
    shop: Workshop,
    source: Source,
    runtime: Runtime,
    exported: bytes,
    expected: list[Sample],
    rewritten: Collection[str],
) -> Proof:
    """Raises BuildError unless it is proof. `rewritten` names the nodes that rules replaced."""
    trial = Trial(exported, source.signature.output_names, [sample.inputs for sample in expected])
    (result,) = run_trials(shop, runtime.pinned.worker, [trial])
    if result.error:
        named = re.search(r"(?:Node: |NodeDef: |\{\{node )([^\s}]+)", result.error)
        place = f' at "{named[1].split("/opkiln/")[0]}"' if named else ""
        raise BuildError(
            f"{runtime.release} refuses the exported graph{place}",
            log=[line.strip()[:300] for line in result.error.splitlines()[:3]],
            mend="replace that op in the model, declare the inputs' shapes, or pin a newer TensorFlow",
        )
    comparison = compare([sample.outputs for sample in expected], [run.outputs for run in result.runs])
    if wrong := [f"{output.name} {output.mismatch}" for output in comparison.outputs if output.mismatch]:
        parting = _first_difference(shop, source, runtime, trial, rewritten)
        raise BuildError(
            f"in {runtime.release}, {wrong[0]}"
            + (f'; the first node to differ is "{parting}"' if parting else ""),
            mend="replace that node in the model or pin a newer TensorFlow; if the output hardly moves "
            "between inputs, give samples that move it",
        )
    if unproven := _unproven(source, comparison, rewritten):
        raise BuildError(
            f"{unproven} is the same for every input that was tried, so agreeing on it proves nothing",
            mend="give samples on which it varies, or fetch an earlier tensor such as the logits; "
            "an untrained model needs trained or calibrated weights",
        )
    samples = [Sample(sample.inputs, run.outputs) for sample, run in zip(expected, result.runs, strict=True)]
    return Proof(comparison, samples)


def _unproven(source: Source, comparison: Comparison, rewritten: Collection[str]) -> str | None:
    """A constant output passes only beside moving ones that vouch for every rewrite under it."""
    moving = [output.name for output in comparison.outputs if not output.constant]
    vouched = needed(source.net.nodes, moving)
    for name in (output.name for output in comparison.outputs if output.constant):
        if not moving or any(
            node in rewritten and node not in vouched for node in needed(source.net.nodes, [name])
        ):
            return name
    return None


def _first_difference(
    shop: Workshop, source: Source, runtime: Runtime, trial: Trial, rewritten: Collection[str]
) -> str | None:
    """Rewrites keep their nodes' names, so the same tensors can be fetched from both graphs."""
    net = source.net
    fetchable = [
        name
        for name, node in net.nodes.items()
        if "/opkiln" not in name and node.input and not net.depth(name) and not net.is_constant(name)
        if node.op not in (*SWITCH, *MERGE) and net.dtype(name) != STRING and numpy_dtype(net.dtype(name))
        if net.shape(name) is not None or name in rewritten
    ]
    if len(fetchable) > _MOST_WATCHED:
        fetchable = [name for name in fetchable if name in rewritten] or fetchable
    fetch = [f"{name}:0" for name in fetchable[:: len(fetchable) // _MOST_WATCHED + 1]]
    (before,) = run_trials(shop, source.producer.worker, [Trial(source.plain, fetch, trial.feeds[:1])])[
        0
    ].runs
    (after,) = run_trials(shop, runtime.pinned.worker, [Trial(trial.graph, fetch, trial.feeds[:1])])[0].runs
    for name, right in before.outputs.items() if after.outputs else ():
        got = after.outputs[name]
        if (
            got.shape != right.shape
            or compare([{name: np.ravel(right)}], [{name: np.ravel(got)}]).outputs[0].mismatch
        ):
            return name.removesuffix(":0")
    return None
