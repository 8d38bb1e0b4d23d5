"""Make small models in the manner of TensorFlow 1's tutorials, inside its container: make_tutorials.py FOLDER

NAME.npz holds the inputs and the outputs that opkiln should find with no hints, with TensorFlow's values.
"""

import io
import os
import sys
import wave

import numpy as np
import tensorflow as tf

RANDOM = np.random.RandomState(0)
MAKERS = []


def kept_as(form, since=(1, 1)):
    """A maker returns the arrays for its inputs, by tensor, and its outputs."""

    def register(maker):
        if tuple(map(int, tf.__version__.split(".")[:2])) >= since:
            MAKERS.append((maker, form))

    return register


def noise(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def weight(*shape):
    return tf.Variable(noise(*shape) / np.sqrt(np.prod(shape[:-1]) or 1).astype("float32"))


def dense(x, inputs, outputs):
    return tf.matmul(x, weight(inputs, outputs)) + weight(outputs)


def conv(x, inputs, outputs, stride=1, padding="SAME"):
    return tf.nn.relu(tf.nn.conv2d(x, weight(3, 3, inputs, outputs), [1, stride, stride, 1], padding))


def pool(x):
    return tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")


def train(loss):
    tf.summary.scalar("loss", loss)
    tf.summary.merge_all()
    tf.train.AdamOptimizer().minimize(loss, tf.Variable(0, trainable=False))


def classify(logits, labels):
    train(tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(logits=logits, labels=labels)))
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), tf.argmax(labels, 1)), tf.float32))


@kept_as("checkpoint")
def softmax_by_hand():
    x, answers = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.float32, [None, 3])
    y = tf.nn.softmax(dense(x, 6, 3))
    train(-tf.reduce_sum(answers * tf.log(tf.clip_by_value(y, 1e-10, 1.0))))
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(y, 1), tf.argmax(answers, 1)), tf.float32))
    return {x: noise(2, 6)}, [y]


@kept_as("checkpoint")
def deep_digits():
    x, answers, kept = tf.placeholder(tf.float32), tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    image = tf.reshape(x, [-1, 8, 8, 1])
    tf.summary.image("input", image * 2)
    hidden = tf.reshape(pool(conv(image, 1, 2)), [-1, 32])
    tf.summary.scalar("sparsity", tf.nn.zero_fraction(hidden))
    logits = dense(tf.nn.dropout(hidden, kept), 32, 3)
    classify(logits, answers)
    return {x: noise(2, 64), kept: np.float32(1)}, [logits]


@kept_as("checkpoint")
def line():
    x, y = tf.placeholder("float"), tf.placeholder("float")
    guess = tf.add(tf.multiply(x, tf.Variable(0.7)), tf.Variable(0.1))
    tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(y - guess))
    return {x: noise(3)}, [guess]


@kept_as("checkpoint")
def steering():
    x, y = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32, [None, 1])
    angle = tf.multiply(tf.atan(dense(x, 4, 1)), 2)
    decay = tf.add_n([tf.nn.l2_loss(variable) for variable in tf.trainable_variables()])
    train(tf.reduce_mean(tf.square(tf.subtract(y, angle))) + 0.01 * decay)
    return {x: noise(2, 4)}, [angle]


@kept_as("checkpoint")
def autoencoder():
    x = tf.placeholder(tf.float32, [None, 6])
    again = tf.sigmoid(dense(tf.tanh(dense(x, 6, 2)), 2, 6))
    train(tf.reduce_mean(tf.pow(x - again, 2)))
    return {x: noise(2, 6)}, [again]


@kept_as("checkpoint")
def ratings():
    users, items, liked = (
        tf.placeholder(tf.int32, [None]),
        tf.placeholder(tf.int32, [None]),
        tf.placeholder("float"),
    )
    affinity = tf.reduce_sum(tf.gather(weight(7, 3), users) * tf.gather(weight(9, 3), items), 1)
    train(tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(logits=affinity, labels=liked)))
    return {users: np.int32([1, 6]), items: np.int32([8, 0])}, [affinity]


@kept_as("checkpoint")
def action_values():
    state, action, goal = (tf.placeholder("float", shape) for shape in ([None, 4], [None, 2], [None]))
    values = dense(tf.nn.relu(dense(state, 4, 5)), 5, 2)
    train(tf.reduce_mean(tf.square(goal - tf.reduce_sum(values * action, 1))))
    return {state: noise(2, 4)}, [values]


@kept_as("checkpoint")
def sentences():
    ids, y = tf.placeholder(tf.int32, [None, 5], "input_x"), tf.placeholder(tf.float32, [None, 2], "input_y")
    kept = tf.placeholder(tf.float32, name="dropout_keep_prob")
    hidden = tf.nn.dropout(tf.reduce_max(tf.nn.embedding_lookup(weight(11, 4), ids), 1), kept)
    with tf.name_scope("output"):
        scores = tf.nn.xw_plus_b(hidden, weight(4, 2), weight(2), name="scores")
        picked = tf.argmax(scores, 1, name="predictions")
    with tf.name_scope("loss"):
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(logits=scores, labels=y))
    with tf.name_scope("accuracy"):
        tf.reduce_mean(tf.cast(tf.equal(picked, tf.argmax(y, 1)), "float"), name="accuracy")
    train(loss)
    return {ids: np.int32([[1, 2, 3, 4, 10]]), kept: np.float32(1)}, [picked, scores]


@kept_as("checkpoint", since=(1, 14))
def recurrent():
    x, y = tf.placeholder(tf.float32, [None, 4, 3]), tf.placeholder(tf.int64, [None])
    batch = tf.placeholder(tf.int32, [])
    cell = tf.nn.rnn_cell.GRUCell(4)
    logits = dense(tf.nn.dynamic_rnn(cell, x, initial_state=cell.zero_state(batch, tf.float32))[1], 4, 3)
    train(tf.losses.sparse_softmax_cross_entropy(y, logits))
    tf.metrics.accuracy(y, tf.argmax(logits, 1))
    return {x: noise(2, 4, 3), batch: np.int32(2)}, [logits]


@kept_as("checkpoint")
def built_twice():
    x, y = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32, [None, 3])
    first, second = weight(4, 5), weight(5, 3)
    logits = tf.matmul(tf.nn.dropout(tf.tanh(tf.matmul(x, first)), 0.5), second)
    train(tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(logits=logits, labels=y)))
    tested = tf.nn.softmax(tf.matmul(tf.tanh(tf.matmul(x, first)), second))
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(tested, 1), tf.argmax(y, 1)), tf.float32))
    return {x: noise(2, 4)}, [tested]


@kept_as("checkpoint")
def constant_rows():
    x, y = tf.constant(noise(7, 4)), tf.constant(noise(7, 1))
    guess = dense(tf.nn.relu(dense(x - noise(4), 4, 3)), 3, 1)
    train(tf.reduce_mean(tf.square(guess - y)))
    return {x: noise(7, 4)}, [guess]


@kept_as("checkpoint")
def queue():
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer(["train.records"]))
    kinds = {"pixels": tf.FixedLenFeature([], tf.string), "class": tf.FixedLenFeature([], tf.int64)}
    features = tf.parse_single_example(record, kinds)
    image = tf.cast(tf.reshape(tf.decode_raw(features["pixels"], tf.uint8), [4, 4, 1]), tf.float32)
    images, classes = tf.train.shuffle_batch([image, features["class"]], 3, 10, 2)
    logits = dense(tf.reshape(conv(images, 1, 2), [3, -1]), 32, 3)
    tf.add_to_collection(
        "losses", tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=classes)
    )
    train(tf.reduce_mean(tf.add_n(tf.get_collection("losses"))))
    tf.nn.in_top_k(logits, classes, 1)
    return {images: noise(3, 4, 4, 1)}, [logits]


@kept_as("checkpoint", since=(1, 14))
def estimator():
    def model(features, labels, mode):
        logits = tf.layers.dense(tf.concat([features["a"], features["b"]], 1), 3)
        made.extend([features["a"], features["b"], tf.nn.softmax(logits, name="softmax_tensor")])
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    made, rows = [], ({"a": noise(4, 2), "b": noise(4, 3)}, np.int32([0, 1, 2, 0]))
    tf.estimator.Estimator(model, "estimator").train(
        lambda: tf.data.Dataset.from_tensor_slices(rows).batch(2)
    )
    tf.train.import_meta_graph("estimator/model.ckpt-2.meta")
    a, b, scores = (tf.get_default_graph().get_tensor_by_name(tensor.name) for tensor in made)
    return {a: noise(2, 2), b: noise(2, 3)}, [scores]


@kept_as("checkpoint", since=(1, 14))
def keras_session():
    layers = tf.keras.layers
    stack = [layers.Dense(4, input_shape=[3]), layers.BatchNormalization(), layers.Dropout(0.5)]
    model = tf.keras.Sequential([*stack, layers.Dense(3, activation="softmax")])
    model.compile("adam", "categorical_crossentropy", ["accuracy"])
    model.train_on_batch(noise(3, 3), np.eye(3))
    return {model.input: noise(2, 3)}, [model.output]


@kept_as("checkpoint", since=(1, 14))
def slim():
    slim = tf.contrib.slim
    x, y = tf.placeholder(tf.float32, [None, 8, 8, 3]), tf.placeholder(tf.float32, [None, 3])
    training = tf.placeholder(tf.bool, name="is_training")
    net = slim.conv2d(x, 4, 3, normalizer_fn=slim.batch_norm, normalizer_params={"is_training": training})
    tf.losses.softmax_cross_entropy(y, slim.fully_connected(slim.flatten(net), 3, None, scope="AuxLogits"))
    logits = slim.fully_connected(tf.reduce_mean(slim.conv2d(net, 4, 3), [1, 2]), 3, None, scope="Logits")
    tf.losses.softmax_cross_entropy(y, logits)
    slim.learning.create_train_op(tf.losses.get_total_loss(), tf.train.RMSPropOptimizer(0.1))
    return {x: noise(2, 8, 8, 3), training: False}, [logits]


@kept_as("checkpoint")
def parsed():
    kinds = {"x": tf.FixedLenFeature([3], tf.float32), "y": tf.FixedLenFeature([1], tf.float32)}
    features = tf.parse_example(tf.placeholder(tf.string, [None]), kinds)
    guess = dense(features["x"], 3, 1)
    train(tf.losses.mean_squared_error(features["y"], guess))
    return {features["x"]: noise(2, 3)}, [guess]


@kept_as("saved", since=(1, 14))
def examples():
    records = tf.placeholder(tf.string, [None], "records")
    kinds = {"x": tf.FixedLenFeature([3], tf.float32), "ids": tf.VarLenFeature(tf.int64)}
    features = tf.parse_example(records, kinds)
    y = dense(features["x"], 3, 2) + tf.nn.embedding_lookup_sparse(weight(6, 2), features["ids"], None)
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.extend([1, 2, 3])
    example.features.feature["ids"].int64_list.value.extend([5, 1])
    return {records: np.array([example.SerializeToString(deterministic=True)])}, [y]


def picture(encode, *shape):
    """Flat grey, on which all of JPEG's decoders agree."""
    with tf.Graph().as_default(), tf.Session() as session:
        return np.array(session.run(encode(np.full(shape, 200, "uint8"))))


@kept_as("frozen")
def retrained():
    file = picture(tf.image.encode_jpeg, 9, 12, 3)
    contents = tf.constant(file.item(), name="DecodeJpeg/contents")
    image = tf.expand_dims(tf.cast(tf.image.decode_jpeg(contents, 3), tf.float32), 0)
    image = tf.multiply(tf.image.resize_bilinear(image, [8, 8]) - 128, 1 / 128, name="Mul")
    neck = tf.reshape(tf.reduce_mean(conv(image, 3, 4), [1, 2]), [1, 4])
    neck = tf.placeholder_with_default(neck, [None, 4], "input/BottleneckInputPlaceholder")
    return {contents: file}, [tf.nn.softmax(dense(neck, 4, 3), name="final_result")]


@kept_as("frozen", since=(1, 14))
def detector():
    def decode(file):
        return tf.image.resize_bilinear([tf.image.decode_image(file, 3, expand_animations=False)], [8, 8])[0]

    files, least = (
        tf.placeholder(tf.string, [None], "encoded_images"),
        tf.placeholder(tf.float32, [], "least"),
    )
    images = tf.map_fn(decode, files, tf.float32, back_prop=False) / 255
    scores = tf.nn.top_k(tf.reshape(conv(images, 3, 2), [-1, 128]), 3)[0]
    scores = tf.maximum(scores, least, name="detection_scores")
    return {files: picture(tf.image.encode_png, 9, 12, 3)[None], least: np.float32(0)}, [scores]


@kept_as("frozen", since=(1, 14))
def speech():
    from tensorflow.python.ops import gen_audio_ops as audio

    file = tf.placeholder(tf.string, [], "wav_data")
    sound, rate = audio.decode_wav(file, 1, 1600, name="decoded_sample_data")
    features = audio.mfcc(audio.audio_spectrogram(sound, 480, 160, True), rate, dct_coefficient_count=5)
    hidden = tf.reshape(conv(tf.reshape(features, [-1, 8, 5, 1]) / 10, 1, 2), [-1, 80])
    written = io.BytesIO()
    with wave.open(written, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(RANDOM.randint(300, 9000, 1600).astype("<i2").tobytes())
    return {file: np.array(written.getvalue())}, [tf.nn.softmax(dense(hidden, 80, 3), name="labels_softmax")]


@kept_as("frozen")
def flattened():
    x = tf.placeholder(tf.float32, name="input")
    hidden = pool(conv(pool(conv((x - [1.0, 2.0, 3.0]) / 2, 3, 2, padding="VALID")), 2, 2, padding="VALID"))
    hidden = tf.reshape(hidden, [tf.shape(hidden)[0], -1])
    return {x: noise(1, 30, 30, 3)}, [tf.identity(dense(hidden, 72, 3), "output")]


@kept_as("frozen")
def u_net():
    x = tf.placeholder(tf.float32, [None, None, None, 1], "input")
    levels = [conv(x, 1, 2)]
    for _ in range(7):
        levels.append(pool(levels[-1]))
    y = levels.pop()
    while levels:
        y = conv(
            tf.concat([tf.image.resize_nearest_neighbor(y, tf.shape(y)[1:3] * 2), levels.pop()], 3), 4, 2
        )
    return {x: noise(1, 128, 128, 1)}, [tf.identity(y, "output")]


def save(name, form, feeds, outputs):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        if name == "estimator":
            tf.train.Saver().restore(session, "estimator/model.ckpt-2")
        elif form == "checkpoint":
            os.mkdir(name)
            tf.train.Saver().save(session, f"{name}/model.ckpt", global_step=3)
        elif form == "saved":
            tf.saved_model.simple_save(session, name, {"inputs": next(iter(feeds))}, {"y": outputs[0]})
        else:
            names = [output.op.name for output in outputs]
            frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
            tf.train.write_graph(frozen, ".", f"{name}.pb", as_text=False)
        fed = {tensor: np.asarray(array).tolist() for tensor, array in feeds.items()}
        arrays = {f"in|{tensor.name}": array for tensor, array in feeds.items() if array is not False}
        arrays.update({f"out|{output.name}": session.run(output, fed) for output in outputs})
    np.savez(f"{name}.npz", **arrays)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    for maker, form in MAKERS:
        with tf.Graph().as_default():
            tf.set_random_seed(0)
            save(maker.__name__, form, *maker())
