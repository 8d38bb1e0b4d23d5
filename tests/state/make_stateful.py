"""Save models with state, tables and signatures, in a TensorFlow container: make_stateful.py FOLDER"""

import os
import sys

import numpy as np
import tensorflow as tf

RANDOM = np.random.RandomState(0)


def noise(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def save(name, module, **functions):
    signatures = {
        key: tf.function(function, input_signature=specs) for key, (function, *specs) in functions.items()
    }
    module.functions = signatures
    tf.saved_model.save(module, name, signatures=signatures)


def floats(*shape, name="x"):
    return tf.TensorSpec(shape, tf.float32, name)


def counter():
    """Each run adds to a total, and answers with its last input. A lost update shows in the total."""
    m = tf.Module()
    m.total, m.last, m.calls = tf.Variable(tf.fill([4096], 7.0)), tf.Variable(tf.zeros(16)), tf.Variable(0)
    m.words = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([1, 2], tf.int64)), -1
    )

    def add(x):
        before = m.last.read_value()
        m.last.assign(x)
        m.total.assign_add(tf.ones(4096))
        m.calls.assign_add(1)
        return {"before": before}

    def clear():
        m.last.assign(tf.zeros(16))
        return {}

    save(
        "counter",
        m,
        add=(add, floats(16)),
        clear=(clear,),
        total=(lambda: {"total": m.total[0]},),
        word=(lambda word: {"id": m.words.lookup(word)}, tf.TensorSpec([None], tf.string, "word")),
    )


def control_flow():
    m = tf.Module()
    m.level, m.peaks, m.w = tf.Variable(tf.zeros(3)), tf.Variable(0.0), tf.Variable(noise(3, 3))

    @tf.function
    def note(value):
        if tf.reduce_sum(value) > 0:
            m.peaks.assign_add(1.0)

    def run(x):
        first = m.level * 1.5
        for row in x:
            m.level.assign(tf.tanh(tf.linalg.matvec(m.w, m.level) + row))
            note(row)
        return {"y": first + m.level + m.peaks}

    save("control_flow", m, serving_default=(run, floats(None, 3)))


def delay():
    """Its output is still until 20 frames have passed. An input has the name of the target."""
    m = tf.Module()
    m.line = tf.Variable(tf.zeros([20, 2]))

    def run(x, reset):
        oldest = m.line[0]
        m.line.assign(tf.concat([m.line[1:], x[None]], 0))
        return {"y": oldest * (1 + reset * reset)}

    save("delay", m, serving_default=(run, floats(2), floats(name="reset")))


def mean():
    """`mean` gives NaN until `add` has been called."""
    m = tf.Module()
    m.sum, m.count = tf.Variable(0.0), tf.Variable(0.0)

    def add(x):
        m.count.assign_add(1.0)
        return {"sum": m.sum.assign_add(tf.reduce_sum(x))}

    save("mean", m, add=(add, floats(3)), mean=(lambda x: {"y": x - m.sum / m.count}, floats(3)))


def tables():
    m, ids = tf.Module(), tf.TensorSpec([None], tf.int64, "ids")
    m.seen = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    m.seen.insert(tf.constant([3], tf.int64), [0.5])
    m.dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, initial_num_buckets=32)
    m.fixed = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
    m.fixed.insert(tf.range(5, dtype=tf.int64), noise(5))

    def count(ids):
        for table in (m.seen, m.dense):
            table.insert(ids, table.lookup(ids) + 1)
        return {"count": m.seen.lookup(ids) + 2 * m.dense.lookup(ids)}

    def each(ids):
        return {"value": tf.map_fn(m.fixed.lookup, ids, fn_output_signature=tf.float32)}

    save("tables", m, count=(count, ids), each=(each, ids))


def catalogue():
    """Only its own keys move its outputs, and `put` changes nothing but tables."""
    m, lookup = tf.Module(), tf.lookup.experimental
    m.prices = lookup.MutableHashTable(tf.string, tf.float32, 0.0)
    m.prices.insert(["tea", "rice"], [2.5, 1.25])
    m.stock = lookup.MutableHashTable(tf.int64, tf.float32, tf.zeros(2))
    m.stock.insert(tf.constant([4006381333931, 73513537], tf.int64), noise(2, 2))
    rows = tf.lookup.KeyValueTensorInitializer(tf.constant([90210, 10115], tf.int64), [1.0, 2.0])
    m.zones = tf.lookup.StaticHashTable(rows, -1.0)
    words, ids = tf.TensorSpec([None], tf.string, "word"), tf.TensorSpec([None], tf.int64, "id")

    def put(word):
        m.prices.insert(word, m.prices.lookup(word) * 2)
        return {"size": m.prices.size()}

    save(
        "catalogue",
        m,
        price=(lambda word: {"y": m.prices.lookup(word)}, words),
        put=(put, words),
        stock=(lambda id: {"y": m.stock.lookup(id)}, ids),
        zone=(lambda id: {"y": m.zones.lookup(id)}, ids),
    )


def labelled():
    """It reads its labels from an asset in every call."""
    with open("labels.txt", "w") as file:
        file.write("cat\ndog\nbird")
    m = tf.Module()
    m.labels = tf.saved_model.Asset("labels.txt")

    def run(x):
        return {"label": tf.gather(tf.strings.split(tf.io.read_file(m.labels), "\n"), tf.argmax(x, 1))}

    save("labelled", m, serving_default=(run, floats(None, 3)))


def learner():
    """As TensorFlow Lite's guide to training on a device has it, with signatures that use files."""
    layers, m = tf.keras.layers, tf.Module()
    m.net = tf.keras.Sequential(
        [
            layers.InputLayer((6, 6, 1)),
            *(layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten()),
            *(layers.Dropout(0.2), layers.Dense(3)),
        ]
    )
    m.optimizer = tf.keras.optimizers.Adam(0.01)
    m.optimizer.build(m.net.trainable_variables)
    names = [weight.name for weight in m.net.weights]

    def train(x, y):
        with tf.GradientTape() as tape:
            logits = m.net(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
        m.optimizer.minimize(loss, m.net.trainable_variables, tape)
        return {"loss": loss}

    def write(path):
        tf.raw_ops.Save(filename=path, tensor_names=names, data=[w.read_value() for w in m.net.weights])
        return {"path": path}

    def read(path):
        values = {
            name: tf.raw_ops.Restore(file_pattern=path, tensor_name=name, dt=tf.float32) for name in names
        }
        for weight in m.net.weights:
            weight.assign(values[weight.name])
        return values

    images, path = floats(None, 6, 6, 1), tf.TensorSpec([], tf.string, "path")
    save(
        "learner",
        m,
        train=(train, images, tf.TensorSpec([None], tf.int32, "y")),
        infer=(lambda x: {"logits": m.net(x)}, images),
        save=(write, path),
        restore=(read, path),
    )


def shared_constant():
    weights = noise(40, 40)
    save(
        "shared_constant",
        tf.Module(),
        once=(lambda x: {"y": x @ weights}, floats(None, 40)),
        twice=(lambda x: {"y": tf.tanh(x @ weights) @ weights}, floats(None, 40)),
    )


def first_generation():
    """An encoder's result is its decoder's input, and the encoder keeps a local variable."""
    x = tf.placeholder(tf.float32, [1, 4], "encode/x")
    held = tf.Variable(tf.ones([1, 2]), name="held", collections=[tf.GraphKeys.LOCAL_VARIABLES])
    w = tf.Variable(noise(4, 2), name="w")
    code = tf.identity(tf.assign_add(held, tf.matmul(x, w)) * 0.5, "code")
    y = tf.matmul(tf.tanh(code), w, transpose_b=True, name="y")
    signature = tf.saved_model.predict_signature_def
    signatures = {"encode": signature({"x": x}, {"z": code}), "decode": signature({"z": code}, {"y": y})}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        builder = tf.saved_model.Builder("first_generation")
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


os.chdir(sys.argv[1])
if tf.__version__.startswith("1."):
    first_generation()
else:
    tf.keras.utils.set_random_seed(0)
    for make in (counter, control_flow, delay, mean, tables, catalogue, labelled, learner, shared_constant):
        make()
