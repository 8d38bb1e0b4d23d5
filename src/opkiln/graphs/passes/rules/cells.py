"""The fused recurrent cells that began in tf.contrib.rnn, as matrix products and activations."""

from opkiln.graphs.ir.tensors import FLOAT, INT32
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.looping import Tensors, loop
from opkiln.graphs.passes.rules.arrays import count_up
from opkiln.graphs.passes.rules.registry import Results, rule

#: Among an LSTM's seven outputs, the positions of the cell state and of the output proper.
_STATE, _OUTPUT = 1, 6
_LSTM_OUTPUTS = 7


@rule("LSTMBlockCell", does="replaced by MatMul and its gates", finite_only=True)
def lstm_cell(site: Site) -> Results:
    if site.attr("T") != FLOAT:
        return None
    x, state, output, *weights = site.inputs
    return _on_their_ports(site, _lstm_step(site, x, state, output, weights))


@rule("BlockLSTM", "BlockLSTMV2", does="replaced by a loop of MatMul and its gates", finite_only=True)
def lstm_sequence(site: Site) -> Results:
    """Each output is collected in a TensorArray, and pruned with it if nothing reads it.

    Steps past `seq_len_max` are zeros. The kernel leaves all but the state and the output unwritten there.
    """
    if site.attr("T") != FLOAT:
        return None
    length, x, state, output, *weights = site.inputs
    count = length.cast(INT32)
    # TensorFlow cannot stack an array of nothing, so each starts with an element that is cut off again.
    arrays = [site.ops("TensorArrayV3", count + 1, dtype=FLOAT) for _ in range(_LSTM_OUTPUTS)]
    handles = [handle for handle, _ in arrays]
    flows = [site.op("TensorArrayWriteV3", handle, 0, state, flow) for handle, flow in arrays]

    def step(changing: Tensors, fixed: Tensors) -> Tensors:
        time, state, output, *flows = changing
        _, x, *others = fixed
        handles, weights = others[:_LSTM_OUTPUTS], others[_LSTM_OUTPUTS:]
        results = _lstm_step(site, x.site.op("Gather", x, time), state, output, weights)
        following = time + 1
        written = [
            x.site.op("TensorArrayWriteV3", handle, following, result, flow)
            for handle, result, flow in zip(handles, results, flows, strict=True)
        ]
        return [following, results[_STATE], results[_OUTPUT], *written]

    start = [site.constant(0, INT32), state, output, *flows]
    ends = loop(site, start, [count, x, *handles, *weights], lambda now, fixed: now[0] < fixed[0], step)
    every, paddings = count_up(site, count + 1), site.vector(0, x.dims[0] - count, 0, 0, 0, 0).reshape(3, 2)
    stacks = [
        site.op("TensorArrayGatherV3", handle, every, flow, dtype=FLOAT)
        for handle, flow in zip(handles, ends[-_LSTM_OUTPUTS:], strict=True)
    ]
    return _on_their_ports(site, [site.op("Pad", stack[1:], paddings) for stack in stacks])


@rule("GRUBlockCell", does="replaced by two MatMuls and its gates", finite_only=True)
def gru_cell(site: Site) -> Results:
    x, output, gate_weights, weights, gate_bias, bias = site.inputs
    gates = site.op("Sigmoid", _dense(x, output, gate_weights, gate_bias))
    reset, update = site.ops("Split", 1, gates, num_split=2)
    candidate = site.op("Tanh", _dense(x, output * reset, weights, bias))
    return _on_their_ports(site, [reset, update, candidate, (output - candidate) * update + candidate])


def _dense(x: Tensor, output: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return x.site.op("MatMul", x.site.op("ConcatV2", [x, output], 1), weights) + bias


def _lstm_step(lstm: Site, x: Tensor, state: Tensor, output: Tensor, weights: Tensors) -> Tensors:
    """One step of the node `lstm`, in the order of its outputs. The nodes are made at the site of `x`."""
    site, (matrix, input_peephole, forget_peephole, output_peephole, bias) = x.site, weights
    admit, candidate, forget, emit = site.ops("Split", 1, _dense(x, output, matrix, bias), num_split=4)
    if lstm.node.op == "BlockLSTMV2":
        candidate, forget = forget, candidate
    if forget_bias := lstm.attr("forget_bias"):
        forget += forget_bias
    if lstm.attr("use_peephole"):
        admit, forget = admit + state * input_peephole, forget + state * forget_peephole
    admit, candidate, forget = (
        site.op("Sigmoid", admit),
        site.op("Tanh", candidate),
        site.op("Sigmoid", forget),
    )
    state = admit * candidate + forget * state
    if (clip := lstm.attr("cell_clip")) > 0:
        state = site.op("Maximum", site.op("Minimum", state, clip), -clip)
    if lstm.attr("use_peephole"):
        emit += state * output_peephole
    emit, squashed = site.op("Sigmoid", emit), site.op("Tanh", state)
    return [admit, state, forget, emit, candidate, squashed, emit * squashed]


def _on_their_ports(site: Site, results: Tensors) -> Tensors:
    """Results of one shape. If the model ends in any but the first, one Unpack keeps all their names."""
    if not any(site.uses.is_output(f"{site.node.name}:{port}") for port in range(1, len(results))):
        return results
    return site.ops("Unpack", site.op("Pack", results), num=len(results))
