"""Make models from tf.contrib's layers, inside a TensorFlow 1 container: make_contrib.py FOLDER

Each is NAME.pb, frozen, with one run in NAME.npz. `speech` is also a SavedModel.
"""

import os
import sys

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn

folder, random = sys.argv[1], np.random.RandomState(0)


def speech():
    """A fused LSTM over sequences of unequal length, as speech recognisers have."""
    frames, lengths = (
        tf.placeholder(tf.float32, [None, None, 5], "frames"),
        tf.placeholder(tf.int32, [None], "n"),
    )
    cell = rnn.LSTMBlockFusedCell(6, use_peephole=True, cell_clip=1.5)
    outputs, state = cell(frames, dtype=tf.float32, sequence_length=lengths)
    return {frames: random.normal(size=[7, 3, 5]), lengths: [5, 2, 4]}, tf.layers.dense(outputs + state.c, 4)


def tagger():
    """Cells inside `dynamic_rnn`, behind an embedding that is kept in three parts."""
    ids = tf.placeholder(tf.int32, [None, None], "ids")
    table = tf.get_variable("table", [30, 4], partitioner=tf.fixed_size_partitioner(3))
    cells = rnn.MultiRNNCell([rnn.LSTMBlockCell(5), rnn.GRUBlockCellV2(3)])
    outputs, _ = tf.nn.dynamic_rnn(cells, tf.nn.embedding_lookup(table, ids) * 9, dtype=tf.float32)
    return {ids: random.randint(0, 30, [2, 6])}, outputs


def listener():
    """A spectrogram, and each band's median."""
    sound = tf.placeholder(tf.float32, [None, 1600], "sound")
    sizes = tf.abs(tf.contrib.signal.stft(sound, 400, 160))
    return {sound: random.normal(size=[2, 1600])}, tf.contrib.nn.nth_element(tf.matrix_transpose(sizes), 4)


def molecule():
    """Messages pooled at the nodes of a graph. An edge to -1 is padding."""
    edges, ends = tf.placeholder(tf.float32, [None, 3], "edges"), tf.placeholder(tf.int32, [None], "ends")
    messages = tf.layers.dense(edges, 4, tf.tanh)
    pools = (
        tf.unsorted_segment_sum,
        tf.unsorted_segment_prod,
        tf.unsorted_segment_max,
        tf.unsorted_segment_min,
    )
    pooled = tf.clip_by_value(tf.concat([pool(messages, ends, 5) for pool in pools], 1), -9, 9)
    return {edges: random.normal(size=[12, 3]), ends: random.randint(-1, 4, 12)}, pooled


for make in (speech, tagger, listener, molecule):
    path = os.path.join(folder, make.__name__)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        feeds, result = make()
        result = tf.identity(result, "y")
        session.run(tf.global_variables_initializer())
        given = {"in|" + x.name: np.asarray(value, x.dtype.as_numpy_dtype) for x, value in feeds.items()}
        np.savez(path + ".npz", **given, **{"out|y:0": session.run(result, feeds)})
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        tf.train.write_graph(frozen, folder, make.__name__ + ".pb", as_text=False)
        if make is speech:
            tf.saved_model.simple_save(session, path, {x.op.name: x for x in feeds}, {"y": result})
