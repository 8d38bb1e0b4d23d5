"""Freeze functions with control flow, inside a TensorFlow 2 container: make_functions.py FOLDER"""

import sys

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

weights = tf.Variable([[0.5, -1.0, 0.25], [1.0, 0.5, -0.5], [0.0, 1.0, 1.0]])


@tf.function
def layer(x):
    return tf.tanh(x @ weights), tf.reduce_sum(x)


def branches(x):
    tf.debugging.assert_all_finite(x, "finite")
    tf.debugging.assert_less(tf.reduce_sum(x), 1e9)
    y, total = layer(x)
    y = tf.cond(total > 0, lambda: layer(y)[0], lambda: tf.ones_like(y))
    choice = tf.cast(tf.argmax(x[0]), tf.int32)
    return tf.switch_case(choice, [lambda: y + x, lambda: y * x], default=lambda: y - x)


def nested_loops(x):
    def outer(i, y):
        y = tf.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, layer(z)[0]), (0, y))[1]
        return i + 1, tf.cond(i % 2 == 0, lambda: y + x, lambda: -y)

    return tf.while_loop(lambda i, _: i < 4, outer, (0, x))[1]


def lists(x):
    running = tf.scan(lambda total, row: total * 0.5 + row, tf.map_fn(lambda row: row * row[0], x))
    grown = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    _, grown = tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, running[:, i])), (0, grown))
    return grown.stack()


for function in (branches, nested_loops, lists):
    traced = tf.function(function).get_concrete_function(tf.TensorSpec([None, 3], name="x"))
    for lowered in (False, True):
        graph = convert_variables_to_constants_v2(traced, lower_control_flow=lowered).graph.as_graph_def()
        tf.io.write_graph(graph, sys.argv[1], f"{function.__name__}{'_lowered' * lowered}.pb", as_text=False)
