"""Make a graph and samples for each kind of op, in TensorFlow 2.14.1: make_families.py FOLDER NAME..."""

import os
import sys
from pathlib import Path

import numpy as np

# On some CPUs, oneDNN would record other answers for quantised ops.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
import tensorflow as tf

v1, raw = tf.compat.v1, tf.raw_ops
RANDOM = np.random.RandomState(0)
#: Two frames of two pixels, red and blue then blue and red. TensorFlow has no GIF encoder.
FRAME = "2c00000000020001000002"
GIF = bytes.fromhex(f"47494638396102000100800000ff00000000ff{FRAME}02440a00{FRAME}020c0a003b")


def noise(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def images(feed):
    pixels = RANDOM.randint(0, 256, (6, 5, 3)).repeat(4, 0).repeat(4, 1).astype("uint8")
    with tf.Graph().as_default(), v1.Session() as session:
        jpeg = session.run(tf.io.encode_jpeg(pixels, progressive=True))
    picture, file = feed(pixels), feed(np.array(jpeg))
    png = tf.io.encode_png(picture)
    return [
        tf.io.decode_jpeg(file),
        tf.io.decode_jpeg(file, channels=1, ratio=2, dct_method="INTEGER_ACCURATE"),
        tf.io.decode_and_crop_jpeg(file, [2, 3, 9, 11]),
        tf.io.decode_jpeg(tf.io.encode_jpeg(picture, quality=80)),
        tf.io.decode_png(png, channels=4),
        tf.io.decode_image(png, dtype=tf.float32),
        tf.io.decode_gif(feed(np.array(GIF))),
    ]


def audio(feed):
    sound = tf.audio.decode_wav(tf.audio.encode_wav(feed(noise(2000, 1) / 4), 16000))
    spectrum = raw.AudioSpectrogram(input=sound.audio, window_size=480, stride=160, magnitude_squared=True)
    short = raw.AudioSpectrogram(input=sound.audio[:9], window_size=2, stride=1)
    return [spectrum, short, raw.Mfcc(spectrogram=spectrum, sample_rate=sound.sample_rate)]


def quantized(feed):
    def quantize(tensor):
        return tf.quantization.quantize(tensor, -4.0, 4.0, tf.quint8, mode="MIN_FIRST")

    x, w = quantize(feed(noise(1, 6, 6, 2))), quantize(noise(3, 3, 2, 4))
    wide = v1.nn.quantized_conv2d(x[0], w[0], x[1], x[2], w[1], w[2], [1, 1, 1, 1], "SAME")
    low, high = raw.RequantizationRange(input=wide[0], input_min=wide[1], input_max=wide[2])
    y = raw.Requantize(
        input=wide[0],
        input_min=wide[1],
        input_max=wide[2],
        requested_output_min=low,
        requested_output_max=high,
        out_type=tf.quint8,
    )
    y = raw.QuantizedRelu(features=y[0], min_features=y[1], max_features=y[2])
    y = v1.nn.quantized_max_pool(*y, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    faked = tf.quantization.fake_quant_with_min_max_args(feed(noise(7)), -1, 1)
    return [tf.quantization.dequantize(*y, mode="MIN_FIRST"), faked]


def text(feed):
    lines = feed(np.array([b"Fire the KILN", "Émail, clay and 42 pots".encode()]))
    words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(lines, "utf-8"), r"[^\pL\d ]", ""))
    vocabulary = tf.lookup.KeyValueTensorInitializer(["kiln", "clay", "émail"], np.arange(3))
    ids = tf.lookup.StaticVocabularyTable(vocabulary, 2).lookup(words.flat_values)
    return [
        words.with_flat_values(ids).to_tensor(-1),
        tf.strings.ngrams(words, 2).to_tensor(),
        tf.strings.unicode_decode(lines, "UTF-8").flat_values,
        tf.strings.join([lines, tf.strings.as_string(tf.strings.length(lines))]),
    ]


def dtypes(feed):
    names = "float16 float64 int8 int16 int64 uint8 uint16 uint32 uint64 complex64 complex128"
    results = []
    for name in names.split():
        x = feed(RANDOM.randint(1, 9, (2, 3)).astype(name))
        results.append(tf.transpose(tf.concat([x * x, tf.gather(x, [1, 0])[:, ::2]], 1)))
    kernel = noise(2, 2, 1, 2).astype("float64")
    results.append(tf.nn.depthwise_conv2d(feed(noise(1, 4, 4, 1).astype("float64")), kernel, [1] * 4, "SAME"))
    brain = tf.cast(feed(noise(2, 3)), tf.bfloat16)
    return [
        *results,
        tf.cast(tf.matmul(brain, brain, transpose_b=True), tf.float32),
        tf.logical_not(feed(noise(4) > 0)),
    ]


def functions(feed):
    @tf.function(experimental_attributes={"_noinline": True})
    def step(x, number):
        return tf.switch_case(number % 3, [lambda: x * 2, lambda: -x, lambda: x + 1])

    @tf.function
    def walk(x, count):
        trail = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for number in tf.range(count):
            x = step(x, number) if tf.reduce_sum(x) < 9 else x / 2
            trail = trail.write(number, x)
        return trail.stack()

    x = feed(noise(3))
    return [walk(x, feed(np.int32(7))), raw.AccumulateNV2(inputs=[x, x * x], shape=[3])]


def extras(feed):
    """Ops that TensorFlow's own portable build lacks."""
    x, picture, state = feed(noise(3, 3)), feed(noise(1, 9, 9, 2)), noise(3, 2)
    lstm = raw.LSTMBlockCell(
        x=x, cs_prev=state, h_prev=state, w=noise(5, 8), wci=noise(2), wcf=noise(2), wco=noise(2), b=noise(8)
    )
    gru = raw.GRUBlockCell(x=x, h_prev=state, w_ru=noise(5, 4), w_c=noise(5, 2), b_ru=noise(4), b_c=noise(2))
    return [
        *(lstm.h, gru.h, tf.math.erfc(x), tf.linalg.cross(x, x * x), raw.NthElement(input=x, n=1)),
        tf.linalg.solve(x + 9 * np.eye(3, dtype="float32"), x),
        tf.math.reduce_euclidean_norm(x, 0),
        tf.unravel_index(tf.argmax(x, 0, tf.int32), [2, 2]),
        tf.quantization.quantize_and_dequantize_v2(x, -2, 2, range_given=True),
        tf.image.resize(picture, [4, 5], antialias=True),
        tf.image.extract_glimpse(picture, [3, 3], [[0.1, 0.2]]),
        # From optimize_for_inference. Though stateless, it keeps a buffer among the device's resources.
        raw.FusedPadConv2D(
            input=picture,
            paddings=[[0, 0], [1, 1], [1, 1], [0, 0]],
            filter=noise(3, 3, 2, 4),
            mode="REFLECT",
            strides=[1, 1, 1, 1],
            padding="VALID",
        ),
    ]


def norms(feed):
    """Depths below, at and beyond a vector's width, for the paths of kernels/batch_norm.h."""
    results = []
    for depth in (1, 3, 8, 37):
        x, (scale, offset, mean) = feed(noise(2, 40, 41, depth)), noise(3, depth)
        results.append(v1.nn.fused_batch_norm(x, scale, offset, mean, mean * mean + 1, is_training=False)[0])
    return results


def save(family, stem):
    feeds = {}

    def feed(array):
        tensor = v1.placeholder(tf.string if array.dtype.kind == "S" else array.dtype, array.shape)
        feeds[tensor] = array
        return tensor

    with tf.Graph().as_default() as graph, v1.Session() as session:
        outputs = [tf.identity(tensor, "result") for tensor in family(feed)]
        session.run(v1.tables_initializer())
        values = session.run(outputs, {tensor: array.tolist() for tensor, array in feeds.items()})
    arrays = {f"in|{tensor.name}": array for tensor, array in feeds.items()}
    for tensor, value in zip(outputs, values, strict=True):
        arrays[f"out|{tensor.name}"] = value.astype(bytes) if tensor.dtype == tf.string else value
    Path(f"{stem}.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    np.savez(f"{stem}.npz", **arrays)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        save(globals()[name], f"{sys.argv[1]}/{name}")
