"""Freeze functions of int64 tensors and lists, inside a TensorFlow 2 container: make_integers.py FOLDER"""

import sys

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

TABLE = tf.constant([[0.5, -1.0, 0.25], [1.0, 0.5, -0.5], [0.0, 1.0, 1.0]])


def rows_of(x):
    return tf.shape(x, tf.int64)[0]


def mapped_argmax(x):
    return tf.map_fn(lambda row: tf.argmax(row) + 1, x, fn_output_signature=tf.int64) * 2


def mapped_rows(x):
    return tf.map_fn(lambda row: row * 2, x)


def greedy_decoder(x):
    def step(at, token, tokens):
        token = tf.argmax(x + tf.gather(TABLE, token), 1)
        return at + 1, token, tokens.write(at, token)

    start = (0, tf.argmax(x, 1), tf.TensorArray(tf.int64, 4))
    return tf.transpose(tf.while_loop(lambda at, *_: at < 4, step, start)[2].stack())


def counted_steps(x):
    total, steps = tf.zeros([3]), tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])
    _, total, steps = tf.while_loop(
        lambda at, *_: at < rows_of(x),
        lambda at, total, steps: (at + 1, total + x[at], steps.write(tf.cast(at, tf.int32), at)),
        (tf.constant(0, tf.int64), total, steps),
    )
    return total, steps.stack()


def recurrence(x):
    def step(at, terms):
        return at + 1, terms.write(at, terms.read(at - 1) * 0.5 + x)

    terms = tf.TensorArray(tf.float32, 3, clear_after_read=False).write(0, x)
    return tf.while_loop(lambda at, _: at < 3, step, (1, terms))[1].stack()


def peak_position(x):
    flat = tf.argmax(tf.reshape(x, [-1]))
    return tf.stack([flat // 3, flat % 3])


def best_of_each(x):
    return tf.gather_nd(x, tf.stack([tf.range(rows_of(x)), tf.argmax(x, 1)], 1))


def last_kept(x):
    lengths = tf.reduce_sum(tf.cast(x > 0, tf.int64), 1)
    return tf.gather(x, tf.maximum(lengths - 1, 0), batch_dims=1), tf.sequence_mask(lengths, 3)


def positions(x):
    kept = tf.cast(x > 0, tf.int64)
    return tf.cumsum(kept, 1) * kept + 1, tf.math.count_nonzero(x)


def box_of_mask(x):
    found = tf.where(tf.concat([x > 0, [[True, False, False]]], 0))
    return tf.reduce_max(found, 0) - tf.reduce_min(found, 0) + 1


def masked(x):
    return tf.boolean_mask(x, x[:, 0] > 0), tf.one_hot(tf.argmax(x, 1), 3)


def halves(x):
    rows = rows_of(x)
    return (
        x[: (rows + 1) // 2],
        tf.cast(rows * tf.shape(x, tf.int64)[1], tf.float32),
        tf.roll(x, rows // 2, 0),
    )


def agreement(x):
    same = tf.cast(tf.argmax(x, 1) == tf.argmin(-x * x, 1), tf.int64)
    return tf.where(same > 0, tf.argmax(x, 1), -1), tf.cast(tf.reduce_sum(same), tf.float32)


FUNCTIONS = [mapped_argmax, mapped_rows, greedy_decoder, counted_steps, recurrence, peak_position]
FUNCTIONS += [best_of_each, last_kept, positions, box_of_mask, masked, halves, agreement]
for function in FUNCTIONS:
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([None, 3], name="x"))
    graph = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    tf.io.write_graph(graph, sys.argv[1], f"{function.__name__}.pb", as_text=False)
