# /// script
# requires-python = "==3.11.*"
# dependencies = ["tensorflow-cpu==2.14.1", "scikit-learn==1.5.2", "numpy<2"]
# ///
"""Train the `classifier` recipe's model: `uv run models/digits/train.py`.

The data are the 1,797 8x8 images that scikit-learn ships, from E. Alpaydin and C. Kaynak's "Optical
Recognition of Handwritten Digits" (UCI Machine Learning Repository, CC BY 4.0). Pixels are scaled to 0..1,
with 1 for ink. It writes the frozen graph, the labels, and held-out samples with the graph's answers.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SHAPES = [(3, 3, 1, 8), (8,), (3, 3, 8, 16), (16,), (256, 10), (10,)]
STEPS, BATCH, SAMPLES = 1500, 64, 20


def network(image: tf.Tensor, weights: list[tf.Tensor]) -> tf.Tensor:
    hidden = image
    for kernel, bias in (weights[0:2], weights[2:4]):
        hidden = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(hidden, kernel, 1, "SAME"), bias))
    hidden = tf.reshape(tf.nn.max_pool2d(hidden, 2, 2, "VALID"), [-1, 256])
    return tf.nn.bias_add(tf.matmul(hidden, weights[4]), weights[5], name="logits")


def train(images: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    weights = [tf.Variable(random.normal(0, 0.1, shape), dtype=tf.float32) for shape in SHAPES]
    optimizer = tf.keras.optimizers.Adam(3e-3)

    @tf.function
    def step(batch: tf.Tensor, answers: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(answers, network(batch, weights))
            loss = tf.reduce_mean(losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

    for _ in range(STEPS):
        chosen = random.choice(len(images), BATCH)
        step(images[chosen], classes[chosen])
    return [weight.numpy() for weight in weights]


def main() -> None:
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    seen, held_out, seen_classes, held_out_classes = train_test_split(
        images, digits.target, test_size=0.2, random_state=0, stratify=digits.target
    )
    weights = train(seen, seen_classes)

    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        image = tf.compat.v1.placeholder(tf.float32, [None, 8, 8, 1], name="image")
        output = tf.nn.softmax(network(image, [tf.constant(w) for w in weights]), name="probabilities")
        answers = session.run(output, {image: held_out})

    print(f"{np.sum(answers.argmax(1) == held_out_classes)} of {len(held_out)} held-out images are right")
    print("the samples show:", *(LABELS[digit] for digit in held_out_classes[:SAMPLES]))
    (HERE / "digits.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    (HERE / "labels.txt").write_text("\n".join(LABELS) + "\n")
    np.savez(
        HERE / "digits.npz", **{"in|image:0": held_out[:SAMPLES], "out|probabilities:0": answers[:SAMPLES]}
    )


if __name__ == "__main__":
    main()
