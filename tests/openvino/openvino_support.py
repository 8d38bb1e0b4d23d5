"""Train the zoo's models, and use an export as its user would: with OpenVINO, and with no opkiln."""

import csv
import json
from pathlib import Path

import numpy as np
from support import REPO

from opkiln.containers.jobs import Job, Mount
from opkiln.digests import data_digest, file_digest
from opkiln.export.openvino import converter

DATA = REPO / "tests/data/wide_deep"
ZOO = Path(__file__).with_name("estimator_zoo.py")
_USER_PROGRAM = """
import json, sys
import numpy, openvino
sys.path.insert(0, "/export")
import preprocess

model = openvino.compile_model("/export/model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
results = []
for rows in json.load(open("/io/batches.json")):
    try:
        results.append(model(preprocess.features(rows))[0].tolist())
    except ValueError as error:
        results.append(str(error))
json.dump(results, open("/io/results.json", "w"))
"""


def trained(shop, name, container="tf-2.15.1"):
    """The folder of one of the zoo's models, and its cases. It is kept in the cache."""

    def train(folder):
        mounts = [Mount(ZOO.parent, "/zoo"), Mount(folder, "/out", writable=True)]
        shop.run(Job(container, ["python", f"/zoo/{ZOO.name}", "/out", name], mounts))

    key = data_digest([name, shop.digest(container), file_digest(ZOO)])
    folder = shop.store.entry("test-models", key, train) / name
    return folder, json.loads((folder / "cases.json").read_text())


def answers(shop, export, *batches):
    """For each list of rows, the first output, or the message of the ValueError."""
    with shop.store.workdir() as folder:
        (folder / "batches.json").write_text(json.dumps(batches))
        mounts = [Mount(export, "/export"), Mount(folder, "/io", writable=True)]
        shop.run(Job(converter.CONTAINER, ["python", "-c", _USER_PROGRAM], mounts))
        return json.loads((folder / "results.json").read_text())


def recorded(name):
    """A stored model's rows, as text, and the probabilities that the TensorFlow which trained it gave."""
    with (DATA / name / "rows.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file)), np.loadtxt(DATA / name / "probabilities.csv", delimiter=",")


def assert_close(actual, expected, tolerance=1e-5):
    assert not isinstance(actual, str), actual
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(np.subtract(actual, expected)).max() <= tolerance * max(np.abs(expected).max(), 1)
