"""The part of an export that `precision` asks for: narrow the lowered graph, and measure what that costs."""

from dataclasses import replace

from opkiln.errors import BuildError
from opkiln.export.proving import GraphProof
from opkiln.export.request import ModelRequest
from opkiln.export.source import FrozenModel
from opkiln.graphs.ir.messages import VersionDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.passes.finish import finished_nodes
from opkiln.graphs.passes.narrow import narrow
from opkiln.graphs.passes.weights import LEAST_ELEMENTS
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.draws import with_seeds
from opkiln.proof.narrowed import VACUOUS, NarrowProof, prove_narrowed, prove_narrowed_calls
from opkiln.proof.weights import trial_bytes
from opkiln.proof.wheel import WheelRunner


def narrowed(net: Net, request: ModelRequest, runtime: Runtime, source: FrozenModel) -> Net:
    """The graph to publish: `net` itself, unless the request has some of its weights narrowed."""
    precision, signature, rewrites = request.precision, source.signature, source.rewrites
    if precision == "fp32":
        return net
    result, weights = narrow(net, precision, [*signature.input_names, *signature.output_names])
    if not weights:
        rewrites.warnings.append(
            f"precision {precision} changes nothing: no convolution, product or lookup "
            f"reads a float32 constant of {LEAST_ELEMENTS} elements or more"
        )
        return net
    for name, node in result.nodes.items():
        problems = [] if node is net.nodes.get(name) else runtime.problems(result, node)
        if problem := next((problem for problem in problems if problem.certain), None):
            raise BuildError(
                f'{precision} weights cannot be used at "{name}": {problem.message}',
                mend="leave the precision out, or pin TensorFlow 2.14.1",
            )
    rewrites.note(f"weights stored as {precision}", weights)
    if (request.tolerance or 0) >= VACUOUS:
        rewrites.warnings.append(f"at a tolerance of {VACUOUS} or more, even one fixed answer may pass")
    return result


def prove_in_wheel(wheel: WheelRunner, net: Net, request: ModelRequest, floats: GraphProof) -> NarrowProof:
    """Hold the narrowed graph `net` to the answers that `wheel` gave for the float32 one."""
    graph = trial_bytes(wheel.shop, finished_nodes(net), VersionDef(producer=net.graph_version))
    runner = replace(wheel, graph=with_seeds(graph, net.tables) if floats.random else graph)
    with wheel.shop.reporter.step(f"measure its error in {request.precision}"):
        if floats.calls:
            return prove_narrowed_calls(runner, floats.calls, request.precision, request.tolerance)
        return prove_narrowed(runner, floats.samples, request.precision, request.tolerance)
