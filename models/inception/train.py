# /// script
# requires-python = "==3.11.*"
# dependencies = ["tensorflow-cpu==2.15.1", "scikit-learn==1.5.2", "numpy<2"]
# ///
"""Train the model of the iOS and RSTensorFlow recipes: `uv run models/inception/train.py`.

This is not Google's Inception, and it knows no ImageNet class. It is a small network with the ops and the
layout of one (a stem with local response normalisation, two four-branch modules, average pooling), trained
on the 8x8 digits that models/digits/train.py describes. Its batch is 1, which RSTensorFlow's Conv2D needs.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent
STEPS, BATCH, SAMPLES = 700, 32, 10
WIDTH = 8
RANDOM = np.random.default_rng(0)


def network(image: tf.Tensor, weights: dict[str, tf.Tensor]) -> tf.Tensor:
    """A weight that `weights` lacks is drawn and added to it."""

    def weight(name: str, *shape: int) -> tf.Tensor:
        if name not in weights:
            scale = np.sqrt(2 / np.prod(shape[:-1])) if len(shape) > 1 else 0
            weights[name] = tf.Variable(RANDOM.normal(0, scale, shape), dtype=tf.float32)
        return weights[name]

    def conv(name: str, x: tf.Tensor, size: int, depth: int = WIDTH) -> tf.Tensor:
        x = tf.nn.conv2d(x, weight(f"{name}/w", size, size, x.shape[-1], depth), 1, "SAME", name=name)
        return tf.nn.relu(tf.nn.bias_add(x, weight(f"{name}/b", depth)))

    def module(name: str, x: tf.Tensor) -> tf.Tensor:
        branches = [
            conv(f"{name}/1x1", x, 1),
            conv(f"{name}/3x3", conv(f"{name}/3x3_reduce", x, 1), 3, 2 * WIDTH),
            conv(f"{name}/5x5", conv(f"{name}/5x5_reduce", x, 1), 5),
            conv(f"{name}/pool", tf.nn.max_pool2d(x, 3, 1, "SAME"), 1),
        ]
        return tf.concat(branches, 3, name=name)

    hidden = tf.nn.local_response_normalization(conv("stem", image, 3, 2 * WIDTH), 2, 1, 1e-4, 0.75)
    hidden = module("mixed2", tf.nn.max_pool2d(module("mixed1", hidden), 3, 2, "SAME"))
    hidden = tf.reshape(tf.nn.avg_pool2d(hidden, 2, 2, "VALID"), [-1, 20 * WIDTH])
    return tf.nn.bias_add(tf.matmul(hidden, weight("w", 20 * WIDTH, 10)), weight("b", 10), name="logits")


def train(images: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    weights: dict[str, tf.Tensor] = {}
    network(images[:1], weights)
    variables = list(weights.values())
    optimizer = tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.CosineDecay(5e-3, STEPS))

    @tf.function
    def step(batch: tf.Tensor, answers: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(answers, network(batch, weights))
            loss = tf.reduce_mean(losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    for _ in range(STEPS):
        chosen = RANDOM.choice(len(images), BATCH)
        step(images[chosen], classes[chosen])
    return {name: variable.numpy() for name, variable in weights.items()}


def main() -> None:
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    seen, held_out, seen_classes, held_out_classes = train_test_split(
        images, digits.target, test_size=0.2, random_state=0, stratify=digits.target
    )
    weights = train(seen, seen_classes)

    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        image = tf.compat.v1.placeholder(tf.float32, [1, 8, 8, 1], name="image")
        constants = {name: tf.constant(value, name=f"weights/{name}") for name, value in weights.items()}
        output = tf.nn.softmax(network(image, constants), name="probabilities")
        answers = np.concatenate([session.run(output, {image: one[None]}) for one in held_out])

    print(f"{np.sum(answers.argmax(1) == held_out_classes)} of {len(held_out)} held-out images are right")
    print("the samples show:", *held_out_classes[:SAMPLES])
    (HERE / "inception.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    runs = {f"in{n + 1}|image:0": held_out[n : n + 1] for n in range(SAMPLES)}
    runs |= {f"out{n + 1}|probabilities:0": answers[n : n + 1] for n in range(SAMPLES)}
    np.savez(HERE / "inception.npz", **runs)


if __name__ == "__main__":
    main()
