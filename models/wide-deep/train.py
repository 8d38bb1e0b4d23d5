"""Train the Wide & Deep model of the `wide-deep` recipe, with TensorFlow 2.15.

The rows are generated. They have the columns of a census, but describe no real person, and the label follows
the made-up rule in `earns_more`.

    pip install tensorflow-cpu==2.15.1 && python models/wide-deep/train.py
"""

import csv
import math
import random
import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

HERE = Path(__file__).parent
YEARS_OF_SCHOOL = {
    "Primary": 6,
    "Secondary": 12,
    "Diploma": 14,
    "Bachelors": 16,
    "Masters": 18,
    "Doctorate": 21,
}
WORDS = {
    "education": list(YEARS_OF_SCHOOL),
    "marital_status": ["Single", "Married", "Divorced", "Widowed"],
    "workclass": ["Private", "Public", "Self-employed", "Unpaid"],
    "occupation": [
        "Farming",
        "Sales",
        "Craft",
        "Clerical",
        "Transport",
        "Teaching",
        "Medicine",
        "Engineering",
    ],
}
NUMBERS = {"age": 100.0, "hours_per_week": 100.0, "capital_gain": 10000.0}  # With what each is divided by.


def generated_row(rng):
    row = {name: rng.choice(words) for name, words in WORDS.items()}
    row["workclass"] = "" if rng.random() < 0.05 else row["workclass"]
    row["age"] = rng.randint(17, 80)
    row["hours_per_week"] = min(max(round(rng.gauss(40, 12)), 1), 99)
    row["capital_gain"] = round(rng.expovariate(1 / 5000)) if rng.random() < 0.1 else 0
    return row


def earns_more(row, rng):
    years = YEARS_OF_SCHOOL[row["education"]]
    score = (years - 16) / 4 - ((row["age"] - 50) / 20) ** 2 + (row["hours_per_week"] - 40) / 20
    score += (
        row["capital_gain"] / 5000 + (row["marital_status"] == "Married") - 3 * (row["workclass"] == "Unpaid")
    )
    score += 2 * (years >= 16 and row["occupation"] in ("Medicine", "Engineering"))
    return int(rng.random() < 1 / (1 + math.exp(-score)))


def batches(rows, labels):
    features = {name: tf.constant([row[name] for row in rows], tf.string) for name in WORDS}
    features |= {name: tf.constant([row[name] for row in rows], tf.float32) for name in NUMBERS}
    return tf.data.Dataset.from_tensor_slices((features, labels)).batch(100)


def make_estimator(folder):
    fc = tf.feature_column
    numbers = [fc.numeric_column(name, normalizer_fn=lambda x, by=by: x / by) for name, by in NUMBERS.items()]
    ages = fc.bucketized_column(numbers[0], [0.25, 0.3, 0.4, 0.5, 0.6, 0.7])
    listed = [fc.categorical_column_with_vocabulary_list(name, WORDS[name]) for name in list(WORDS)[:3]]
    occupation = fc.categorical_column_with_hash_bucket("occupation", 100)
    crossed = fc.crossed_column(["education", "occupation"], 500)
    return tf.estimator.DNNLinearCombinedClassifier(
        folder,
        linear_feature_columns=[ages, *listed, occupation, crossed],
        dnn_feature_columns=[*numbers, *map(fc.indicator_column, listed), fc.embedding_column(occupation, 4)],
        dnn_hidden_units=[16, 8],
        linear_optimizer=lambda: tf.keras.optimizers.legacy.Ftrl(0.2),
        dnn_optimizer=lambda: tf.keras.optimizers.legacy.Adagrad(0.1),
        config=tf.estimator.RunConfig(tf_random_seed=0),
    )


def serving_input():
    dtypes = dict.fromkeys(WORDS, tf.string) | dict.fromkeys(NUMBERS, tf.float32)
    features = {name: tf.compat.v1.placeholder(dtype, [None], name) for name, dtype in dtypes.items()}
    return tf.estimator.export.ServingInputReceiver(features, features)


def main():
    rng = random.Random(0)
    rows = [generated_row(rng) for _ in range(22_000)]
    labels = [earns_more(row, rng) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        estimator = make_estimator(folder)
        estimator.train(lambda: batches(rows[2000:], labels[2000:]).repeat(5))
        scores = estimator.evaluate(lambda: batches(rows[:2000], labels[:2000]))
        shutil.rmtree(HERE / "saved_model", ignore_errors=True)
        shutil.copytree(estimator.export_saved_model(folder, serving_input).decode(), HERE / "saved_model")
    with (HERE / "generated_rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[:200])
    print(f"held-out accuracy {scores['accuracy']:.3f}; one-label baseline {scores['accuracy_baseline']:.3f}")


if __name__ == "__main__":
    main()
