"""Small graphs for tests, written without TensorFlow."""

from functools import cache

import numpy as np
from support import REPO

from opkiln.catalogue.project import Catalogue
from opkiln.graphs.check import lower_or_refuse
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, copied, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import by_name, needed
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tensors import dtype_of, numpy_dtype
from opkiln.graphs.passes.finish import finished_bytes
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.passes.startup import started
from opkiln.graphs.support.runtime import Runtime

MADE = REPO / "tests/data/made"
CATALOGUE = Catalogue(REPO / "tests")


@cache
def runtime(version, target=None):
    return Runtime.named(CATALOGUE, version, target)


def lowered(maker, fetch, version, target=None, producer="2.22.0"):
    """The bytes of the maker's graph as lowered for a runtime, what was refused, and the warnings."""
    on, rewrites = runtime(version, target), Rewrites()
    signature = Signature(*(tuple(map(TensorSpec, names)) for names in (maker.feeds, fetch)))
    nodes = needed(by_name(copied(maker.graph)), [*signature.input_names, *signature.output_names])
    net = Net(nodes, on.tables, maker.graph.versions.producer)
    refusals = lower_or_refuse(net, on, signature, rewrites, producer=on.tables[producer])
    left = [problem for node in net.nodes.values() for problem in on.problems(net, node) if problem.certain]
    assert refusals or not left
    return (
        finished_bytes(net if refusals else started(net, on, signature, None, {})),
        refusals,
        rewrites.warnings,
    )


class Maker:
    """Tensors are names. Any other operand becomes a constant, and type attributes are filled in."""

    def __init__(self, version=2474, hide=lambda shape: shape):
        self.graph = GraphDef()
        self.graph.versions.producer = version
        self.feeds = {}
        self.declared = {}
        self.dtypes = {}
        self.hide = hide

    def input(self, array, name=None, shape="hidden"):
        array = np.asarray(array, np.float32 if np.asarray(array).dtype == np.float64 else None)
        shape = self.hide(array.shape) if shape == "hidden" else shape
        tensor = self.op("Placeholder", name=name, dtype=dtype_of(array), shape=shape)
        self.feeds[tensor], self.declared[tensor] = array, shape
        return tensor

    def const(self, value, dtype=None, name=None):
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            dtype = {"f": 1, "i": 3}.get(np.asarray(value).dtype.kind)
        array = np.asarray(value, dtype and numpy_dtype(dtype))
        array = array.astype(np.float32) if array.dtype == np.float64 and not dtype else array
        return self.op("Const", name=name, dtype=dtype_of(array), value=array)

    def op(self, op, *inputs, **attributes):
        return self.ops(op, *inputs, **attributes)[0]

    def ops(self, op, *inputs, name=None, after=(), **attributes):
        definition = runtime("1.1.0").tables.op(op)
        names = []
        for argument, given in zip(definition.inputs, inputs, strict=True):
            items = list(given) if argument.number_attr or argument.type_list_attr else [given]
            wanted = attributes.get(argument.type_attr) or argument.type or None
            items = [item if isinstance(item, str) else self.const(item, wanted) for item in items]
            if argument.number_attr:
                attributes[argument.number_attr] = len(items)
            if argument.type_list_attr:
                attributes[argument.type_list_attr] = [self.dtypes[item] for item in items]
            if argument.type_attr:
                attributes.setdefault(argument.type_attr, self.dtypes[items[0]])
            names += items
        controls = [f"^{tensor.split(':')[0]}" for tensor in after]
        node = self.graph.node.add(name=name or f"{op}_{len(self.graph.node)}", op=op, input=names + controls)
        for key, value in attributes.items():
            attrs.put(node, key, definition.attrs[key].type, value)
        outputs = {f"{node.name}:{port}": dtype for port, dtype in enumerate(definition.output_types(node))}
        self.dtypes |= outputs
        return list(outputs) or [node.name]

    def loop(self, times, variables, body):
        """A counted loop of Switch and Merge. `body(counter, *variables)` makes its constants with `held`."""
        frame = f"loop_{len(self.graph.node)}"
        entered = [self.op("Enter", tensor, frame_name=frame) for tensor in (self.const(0), *variables)]
        back = [f"{frame}/next_{at}:0" for at in range(len(entered))]
        merged = [self.op("Merge", pair) for pair in zip(entered, back, strict=True)]
        self.held = lambda tensor: self.op("Enter", tensor, frame_name=frame, is_constant=True)
        times = times if isinstance(times, str) else self.const(times)
        go_on = self.op("LoopCond", self.op("Less", merged[0], self.held(times)))
        switches = [self.ops("Switch", tensor, go_on) for tensor in merged]
        counter, *inside = (self.op("Identity", sides[1]) for sides in switches)
        results = [self.op("AddV2", counter, self.held(self.const(1))), *body(counter, *inside)]
        for tensor, name in zip(results, back, strict=True):
            self.op("NextIteration", tensor, name=name[:-2])
        return [self.op("Exit", sides[0]) for sides in switches[1:]]

    def save(self, path):
        path.write_bytes(serialize(self.graph))
        return path


def function(graph, name, body, result):
    """Add a function of one float, `a`. `body` lists each node's name, op and inputs."""
    added = graph.library.function.add(signature={"name": name}, ret={"r": result})
    added.signature.input_arg.add(name="a", type=1)
    added.signature.output_arg.add(name="r", type=1)
    for node, op, *inputs in body:
        made = added.node_def.add(name=node, op=op, input=inputs)
        if runtime("1.1.0").tables.op(op):
            attrs.put(made, "T", "type", 1)
    return added
