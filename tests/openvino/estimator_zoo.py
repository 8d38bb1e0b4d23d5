"""Trains small models with every kind of column, inside a pinned TensorFlow (1.14 or 2.15).

    python estimator_zoo.py OUT NAME...

OUT/NAME gets the model in each form, and cases.json: rows, and for each form the answers of
`Estimator.predict`, which shares no code with opkiln's own proof.
"""

import json
import os
import random
import shutil
import sys

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
fc = tf.feature_column
HOSTILE = "'''\"\"\"); raise SystemExit('vocabulary ran as code') #\\"
COLOURS = ["red", "green", "blå", "白", " padded", HOSTILE]
TAGS = ["a", "b", "c", "d,e", "é"]
CITIES = ["Oslo", "São Paulo", "東京", "Lagos"]
BLANK = {tf.string: "", tf.int64: -1, tf.float32: 0.0}


def make_rows(count):
    rng = random.Random(count)
    rows = []
    for _ in range(count):
        length, steps = rng.randint(0, 3), rng.randint(1, 4)
        rows.append(
            {
                "age": rng.choice([18, 25.0, 24.999998, 40, rng.uniform(0, 90)]),
                "gain": rng.uniform(0, 50),
                "point": [rng.uniform(-1, 1), rng.choice([0.0, 0.5, -0.7])],
                "colour": rng.choice([*COLOURS, "", "mauve"]),
                "city": rng.choice([*CITIES, "", "Ürümqi", "x" * 70]),
                "job_1": rng.choice(["cook", "pilot", "", "медик"]),
                "code": rng.choice([3, 5, 2**40, 11, -1]),
                "shop": rng.choice([0, 1, 6, 7, 50, -1]),
                "day": rng.randrange(7),
                "tags": [rng.choice([*TAGS, "new"]) for _ in range(length)],
                "scores": [rng.choice([0.5, 2.0, -1.0, 1.25]) for _ in range(length)],
                "words": [rng.choice([*TAGS, "", "new"]) for _ in range(rng.randint(0, 4))],
                "clicks": [rng.choice([*TAGS, "new"]) for _ in range(steps)],
                "pages": [rng.randrange(5) for _ in range(steps)],
                "dwell": [rng.uniform(0.1, 2) for _ in range(steps)],
            }
        )
    return rows


DTYPES = dict.fromkeys(["age", "gain", "point", "scores", "dwell"], tf.float32)
DTYPES.update(dict.fromkeys(["code", "shop", "day", "pages"], tf.int64))
DTYPES.update(dict.fromkeys(["colour", "city", "job_1", "tags", "words", "clicks"], tf.string))
SHAPES = {name: [None, None] for name in ("tags", "scores", "words", "clicks", "pages", "dwell")}
SHAPES.update(point=[None, 2], city=[None, 1])


def plain_features(rows, names):
    features = {}
    for name in names:
        values, shape = [row[name] for row in rows], SHAPES.get(name, [None])
        if shape == [None, None]:
            width = max(map(len, values))
            values = [cell + [BLANK[DTYPES[name]]] * (width - len(cell)) for cell in values]
        elif shape == [None, 1]:
            values = [[cell] for cell in values]
        features[name] = tf.constant(values, DTYPES[name])
    return features


def example_features(rows, spec):
    examples = []
    for row in rows:
        example = tf.train.Example()
        for name in spec:
            values = row[name] if isinstance(row[name], list) else [row[name]]
            feature = example.features.feature[name]
            if DTYPES[name] == tf.string:
                feature.bytes_list.value.extend(value.encode() for value in values)
            else:
                (feature.int64_list if DTYPES[name] == tf.int64 else feature.float_list).value.extend(values)
        examples.append(example.SerializeToString())
    return tf.io.parse_example(examples, spec)


def save(folder, estimator, spec, key, classes=2, fixed=False):
    """Train, export with both signatures, and record what the estimator itself predicts."""
    names, batch = sorted(spec), 1 if fixed else None
    training, rows = make_rows(64), make_rows(40)
    labels = [int(row["age"] + row["day"]) % classes for row in training]

    def train_input():
        data = tf.data.Dataset.from_tensor_slices((plain_features(training, names), labels))
        return data.repeat().batch(16, drop_remainder=fixed)

    def plain_receiver():
        shapes = {name: [batch, *SHAPES.get(name, [None])[1:]] for name in names}
        features = {name: v1.placeholder(DTYPES[name], shapes[name]) for name in names}
        return tf.estimator.export.ServingInputReceiver(features, dict(features))

    estimator.train(train_input, steps=20)
    cases = {"rows": [{name: row[name] for name in names} for row in rows]}
    for form, receiver, features in (
        ("plain", plain_receiver, lambda: plain_features(rows, names)),
        (
            "example",
            tf.estimator.export.build_parsing_serving_input_receiver_fn(spec, batch),
            lambda: example_features(rows, spec),
        ),
    ):
        exported = estimator.export_saved_model(os.path.join(folder, "export"), receiver)
        shutil.move(exported.decode(), os.path.join(folder, form))
        cases[form] = next(estimator.predict(features, yield_single_examples=False))[key].tolist()
    cases["checkpoint"] = cases["plain"]
    with open(os.path.join(folder, "cases.json"), "w") as file:
        json.dump(cases, file)


def settings(folder):
    config = tf.estimator.RunConfig(tf_random_seed=1, save_summary_steps=0, keep_checkpoint_max=1)
    return {"model_dir": os.path.join(folder, "checkpoint"), "config": config}


def every_column(folder, fixed=False):
    cities = os.path.join(folder, "checkpoint", "cities.txt")
    os.makedirs(os.path.dirname(cities))
    with open(cities, "wb") as file:
        file.write("\n".join(CITIES).encode())
    age = fc.numeric_column("age")
    gain = fc.numeric_column("gain", normalizer_fn=lambda x: tf.math.log(x + 1.0) / 2.0)
    point = fc.numeric_column("point", shape=(2,))
    ages = fc.bucketized_column(age, [18, 25, 40.5])
    gains = fc.bucketized_column(gain, [1.0, 1.5])
    points = fc.bucketized_column(point, [0.0, 0.5])
    colour = fc.categorical_column_with_vocabulary_list("colour", COLOURS, num_oov_buckets=3)
    city = fc.categorical_column_with_vocabulary_file("city", cities, 4, num_oov_buckets=2)
    job = fc.categorical_column_with_hash_bucket("job_1", 13)
    code = fc.categorical_column_with_vocabulary_list("code", [3, 5, 2**40], num_oov_buckets=2)
    shop = fc.categorical_column_with_identity("shop", 7, default_value=2)
    day = fc.categorical_column_with_identity("day", 7)
    tags = fc.categorical_column_with_vocabulary_list("tags", TAGS, default_value=1)
    words = fc.categorical_column_with_vocabulary_list("words", TAGS)
    weighted = fc.weighted_categorical_column(tags, "scores")
    crosses = [fc.crossed_column([ages, "job_1", colour], 50), fc.crossed_column([words, day], 17, 99)]
    wide = [point, gains, points, colour, city, job, code, shop, day, weighted, words, *crosses]
    deep = [
        gain,
        point,
        ages,
        fc.indicator_column(colour),
        fc.indicator_column(words),
        fc.indicator_column(weighted),
        fc.indicator_column(crosses[1]),
        fc.embedding_column(words, 3, combiner="sqrtn", max_norm=0.5),
        fc.embedding_column(weighted, 3, combiner="mean"),
        fc.embedding_column(crosses[0], 2),
        fc.embedding_column(fc.categorical_column_with_hash_bucket("code", 5, tf.int64), 2),
    ]
    estimator = tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=wide,
        dnn_feature_columns=deep,
        dnn_hidden_units=[8],
        dnn_dropout=0.3,
        batch_norm=True,
        n_classes=3,
        **settings(folder),
    )
    save(folder, estimator, fc.make_parse_example_spec(wide + deep), "probabilities", 3, fixed)


def fixed_batch(folder):
    every_column(folder, fixed=True)


def partitioned_regressor(folder):
    v1.disable_v2_behavior()
    tags = fc.categorical_column_with_vocabulary_list("tags", TAGS)
    words = fc.categorical_column_with_vocabulary_list("words", TAGS)
    weighted = fc.weighted_categorical_column(fc.categorical_column_with_hash_bucket("tags", 11), "scores")
    columns = [
        fc.numeric_column("age", default_value=30.0),
        fc.numeric_column("day", dtype=tf.int64),
        fc.embedding_column(weighted, 2, combiner="sqrtn"),
        *v1.feature_column.shared_embedding_columns([tags, words], 3),
    ]
    estimator = v1.estimator.DNNRegressor(
        [6], columns, input_layer_partitioner=v1.fixed_size_partitioner(3), **settings(folder)
    )
    save(folder, estimator, v1.feature_column.make_parse_example_spec(columns), "predictions", 50)


def sequences(folder, summarise=None):
    clicks = fc.sequence_categorical_column_with_vocabulary_list("clicks", TAGS, num_oov_buckets=1)
    columns = [
        fc.embedding_column(clicks, 3),
        fc.indicator_column(fc.sequence_categorical_column_with_hash_bucket("clicks", 9)),
        fc.embedding_column(fc.sequence_categorical_column_with_identity("pages", 5), 2),
        fc.sequence_numeric_column("dwell"),
    ]

    def weighted_mean(steps, lengths):
        position = tf.cast(tf.range(tf.shape(steps)[1]) + 1, tf.float32)[None, :, None]
        mask = tf.sequence_mask(lengths, dtype=tf.float32)[:, :, None]
        return tf.reduce_sum(steps * position * mask, 1) / tf.cast(lengths, tf.float32)[:, None]

    def model(features, labels, mode):
        features = dict(features)
        if not isinstance(features["dwell"], tf.SparseTensor):
            present = tf.where(tf.not_equal(features["dwell"], 0.0))
            values, shape = (
                tf.gather_nd(features["dwell"], present),
                tf.shape(features["dwell"], out_type=tf.int64),
            )
            features["dwell"] = tf.SparseTensor(present, values, shape)
        steps, lengths = tf.keras.experimental.SequenceFeatures(columns)(features)
        logits = tf.keras.layers.Dense(2)((summarise or weighted_mean)(steps, lengths))
        probabilities = tf.nn.softmax(logits, name="probabilities")
        if mode == tf.estimator.ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, {"probabilities": probabilities})
        loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
        step = v1.train.GradientDescentOptimizer(0.1).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    estimator = tf.estimator.Estimator(model, **settings(folder))
    save(folder, estimator, tf.compat.v2.feature_column.make_parse_example_spec(columns), "probabilities")


def recurrent(folder):
    def last_state(steps, lengths):
        return tf.keras.layers.GRU(4)(steps, mask=tf.sequence_mask(lengths))

    sequences(folder, last_state)


def lookups(folder):
    """A string input, a lookup and one dense layer, as TensorFlow 2 saves them."""
    words = ["red", "blå", "白", "", "mauve", "green"]
    cases = {"rows": [{"word": word} for word in words]}
    for form in ("vocabulary", "hashed", "regex"):
        model = tf.Module()
        known = tf.lookup.KeyValueTensorInitializer(COLOURS, np.arange(len(COLOURS)))
        model.table = tf.lookup.StaticHashTable(known, -1)
        model.weights = tf.Variable(np.random.RandomState(0).randn(len(COLOURS), 2).astype("float32"))

        def serve(word, model=model, form=form):
            if form == "regex":
                word = tf.strings.regex_replace(word, r"\pP", "", name="drop_punctuation")
            ids = tf.strings.to_hash_bucket_fast(word, 6) if form == "hashed" else model.table.lookup(word)
            return {"score": tf.nn.softmax(tf.one_hot(ids, len(COLOURS)) @ model.weights)}

        signature = tf.function(serve).get_concrete_function(tf.TensorSpec([None], tf.string, "word"))
        tf.saved_model.save(model, os.path.join(folder, form), signature)
        cases[form] = signature(tf.constant(words))["score"].numpy().tolist()
    with open(os.path.join(folder, "cases.json"), "w") as file:
        json.dump(cases, file)


def hand_written(folder):
    """Lookups with no columns: a sparse input, text that is cleaned and split, and a default id."""
    lines = ["Red  green", "", " blå 白 RED\t", "a,b,,c", "mauve"]
    ids = [[0, 4], [], [2], [-1], [1, 1, 3]]
    with tf.Graph().as_default(), v1.Session() as session:
        text = v1.placeholder(tf.string, [None])
        sparse = v1.sparse_placeholder(tf.int64, [None, None])
        table = v1.get_variable("table", [8, 2], initializer=v1.random_normal_initializer(seed=1))
        clean = tf.strings.lower(tf.strings.strip(text)) + " end"
        total = tf.nn.safe_embedding_lookup_sparse([table], sparse, default_id=7)
        for words in (v1.string_split(clean, " ,"), v1.strings.split(clean, maxsplit=2)):
            hashed = words.with_values(tf.strings.to_hash_bucket_fast(words.values, 8))
            total += tf.nn.embedding_lookup_sparse(table, hashed, None, combiner="sqrtn")
        session.run(table.initializer)
        inputs = {"text": text, "ids": sparse}
        v1.saved_model.simple_save(session, os.path.join(folder, "plain"), inputs, {"total": total})
        places = [[row, place] for row, cell in enumerate(ids) for place in range(len(cell))]
        feeds = {text: lines, sparse: (places, [value for cell in ids for value in cell], [len(ids), 3])}
        rows = [{"text": line, "ids": cell} for line, cell in zip(lines, ids)]  # noqa: B905
        cases = {"rows": rows, "plain": session.run(total, feeds).tolist()}
    with open(os.path.join(folder, "cases.json"), "w") as file:
        json.dump(cases, file)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        os.makedirs(os.path.join(sys.argv[1], name))
        globals()[name](os.path.join(sys.argv[1], name))
