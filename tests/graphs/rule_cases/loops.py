"""Cases for lists, branches and recurrent cells."""

import numpy as np

from opkiln.graphs.ir.tensors import BOOL, FLOAT, INT64
from rule_cases.drawing import case, flip, floats, pick, sizes


@case("known", "open", "unknown", "growing", "pushed", "bool")
def lists(g, r, kind):
    steps, element = r.randint(1, 4), sizes(r, 1, 2)
    x = floats(r, [steps, *element])
    dtype = {"element_dtype": BOOL if kind == "bool" else FLOAT}
    said = {"known": element, "open": [-1, *element[1:]]}.get(kind, -1)
    source = g.op("TensorListFromTensor", g.input(x > 0 if kind == "bool" else x), -1)
    if kind == "pushed":
        made = g.op("EmptyTensorList", said, -1, **dtype)
    else:
        made = g.op("TensorListReserve", said, 0 if kind == "growing" else steps + (kind == "known"), **dtype)

    def body(at, items):
        item = g.op("TensorListGetItem", g.held(source), at, g.held(g.const(-1)), **dtype)
        if kind == "pushed":
            return [g.op("TensorListPushBack", items, item)]
        return [g.op("TensorListSetItem", items, at, item, resize_if_index_out_of_bounds=kind == "growing")]

    (made,) = g.loop(steps, [made], body)
    return [g.op("TensorListStack", made, -1, **dtype), g.op("TensorListLength", made)]


@case("mapped", "ragged", "unset", "ranks", "read-back", "overwritten", "bytes")
def uneven_lists(g, r, kind):
    x = g.input(r.randint(0, 256, [3, 2]).astype(np.uint8 if kind == "bytes" else np.float32))
    dtype, count = {"element_dtype": g.dtypes[x]}, g.ops("Unpack", g.op("Shape", x), num=2)[0]
    rows = g.op("TensorListFromTensor", x, -1)
    if kind in ("mapped", "read-back"):

        def body(at, items):
            item = g.op("TensorListGetItem", g.held(rows), at, g.held(g.const(-1)), **dtype)
            items = g.op("TensorListSetItem", items, at, item)
            if kind == "read-back":
                first = g.op("TensorListGetItem", items, g.held(g.const(0)), g.held(g.const(-1)), **dtype)
                items = g.op("TensorListSetItem", items, at, g.op("Maximum", item, first))
            return [items]

        (made,) = g.loop(count, [g.op("TensorListReserve", -1, count, **dtype)], body)
        return g.op("TensorListStack", made, [2] if kind == "mapped" else -1, **dtype)
    flat = g.op("Reshape", x, [-1])
    some = g.op("Gather", flat, g.op("Reshape", g.op("Where", g.op("Cast", flat, DstT=BOOL)), [-1]))
    short = g.op("Gather", flat, [0])
    made = rows if kind == "overwritten" else g.op("TensorListReserve", -1, 3, **dtype)
    for at, item in enumerate({"unset": [x], "ranks": [x, some]}.get(kind, [short, some, flat])):
        made = g.op("TensorListSetItem", made, at, item)
    return [g.op("TensorListGetItem", made, at, -1, **dtype) for at in range(2)]


@case(rounding=3e-7)
def inside_a_branch(g, r):
    """The rewrite's constants must not run, or reach the Merge, when the branch is not taken."""
    predicate = g.input(np.array(flip(r)))
    x, masks = g.ops("Switch", g.input(floats(r, [2, 3])), predicate), g.ops("Switch", predicate, predicate)
    chosen = g.op("SelectV2", masks[0], x[0], g.op("Selu", x[0]))
    return g.op("Merge", [chosen, g.op("OnesLike", x[1])])


@case(rounding=3e-7)
def many_branches(g, r):
    index = g.input(np.int32(r.randint(-1, 4)))
    sides = g.ops("_SwitchN", g.input(floats(r, [3])), index, num_outs=3, name="fork")
    return g.op("Merge", [g.op(op, side) for op, side in zip(("Neg", "Tanh", "Square"), sides, strict=True)])


def lstm_inputs(g, r, steps):
    """An LSTM's inputs, for so many steps or for one. The state is large enough to be clipped."""
    batch, depth, cells = 2, r.randint(5, 8), 3
    x = g.input(floats(r, [*steps, batch, depth]))
    states = [g.input(floats(r, [batch, cells]) * 2) for _ in "ch"]
    weights = [floats(r, [depth + cells, 4 * cells]) / 2, *floats(r, [3, cells]), floats(r, [4 * cells])]
    return [x, *states, *weights]


@case("plain", "peephole", sums=True)
def lstm_cell(g, r, kind):
    traits = {"forget_bias": pick(r, 0.0, 1.0, -2.5), "cell_clip": pick(r, -1.0, 0.0, 0.7)}
    return g.ops("LSTMBlockCell", *lstm_inputs(g, r, []), use_peephole=kind == "peephole", **traits)


@case("BlockLSTM", "BlockLSTMV2", "shorter", "branch", sums=True)
def lstm_sequence(g, r, kind):
    x, *rest = lstm_inputs(g, r, [4])
    if kind == "branch":
        skipped, x = g.ops("Switch", x, g.op("Greater", g.op("Sum", x, [0, 1, 2]), 0.0))
        x = g.op("Identity", x)
    steps = g.ops("Unpack", g.op("Shape", x), num=3)[0]
    if kind == "shorter":
        steps = g.op("Minimum", g.op("Maximum", g.input(np.int32(r.randint(1, 4))), 0), steps)
    traits = {"use_peephole": flip(r), **pick(r, {}, {"cell_clip": 0.7})}
    op = "BlockLSTMV2" if kind == "BlockLSTMV2" else "BlockLSTM"
    results = g.ops(op, g.op("Cast", steps, DstT=INT64), x, *rest, **traits)
    if kind == "branch":
        return g.op("Merge", [results[6], g.op("Neg", skipped)])
    # Past the last step, the kernel writes only the state and the output.
    return [results[1], results[6]] if kind == "shorter" else results


@case(sums=True)
def loop_in_a_loop(g, r):
    x, *rest = (item if isinstance(item, str) else g.const(item) for item in lstm_inputs(g, r, [4]))
    steps = g.op("Cast", g.ops("Unpack", g.op("Shape", x), num=3)[0], DstT=INT64)

    def body(_, state):
        outputs = g.ops("BlockLSTM", g.held(steps), g.held(x), state, *map(g.held, rest[1:]))
        return [g.op("Sum", outputs[6], g.held(g.const(0)))]

    return g.loop(2, rest[:1], body)


@case("alone", "looped", sums=True)
def gru_cell(g, r, kind):
    x, state = g.input(floats(r, [2, 5])), g.input(floats(r, [2, 3]))
    weights = [g.const(floats(r, shape)) for shape in ([8, 6], [8, 3], [6], [3])]
    if kind == "alone":
        return g.ops("GRUBlockCell", x, state, *weights)
    return g.loop(3, [state], lambda _, h: g.ops("GRUBlockCell", g.held(x), h, *map(g.held, weights))[3:])
