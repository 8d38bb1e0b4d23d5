"""Each kind of model, from its file to a library, with the three commands of the README."""

import hashlib
import json
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from keras_models import keras_models
from support import REPO, serving

from opkiln.errors import BuildError
from opkiln.export.source import model_signature
from opkiln.proof.wheel import Trial, run_trials

TF1, KERAS_2, KERAS_3 = "tf-1.14.0", "tf-2.15.1", "tf-2.22.0"
DIGITS = REPO / "models/digits/digits.pb"
#: `lambda x: tf.nn.relu(x)`, marshalled by each of these Pythons.
BYTECODE = {
    "3.10": "YwEAAAAAAAAAAAAAAAEAAAADAAAAQwAAAHMMAAAAdABqAaACfAChAVMAKQFOKQNaAnRmWgJubloE\n"
    "cmVsdSkB2gF4qQByAQAAANoBbdoIPGxhbWJkYT4BAAAAcwIAAAAMAA==\n",
    "3.12": "YwEAAAAAAAAAAAAAAAMAAAADAAAA80AAAACXAHQAAAAAAAAAAABqAgAAAAAAAAAAAAAAAAAAAAAA\n"
    "AGoFAAAAAAAAAAAAAAAAAAAAAAAAfACrAQAAAAAAAFMAKQFOKQPaAnRm2gJubtoEcmVsdSkB2gF4\n"
    "cwEAAAAg2gFt2gg8bGFtYmRhPnIGAAAAAQAAAHMQAAAAgACMIo8liSWPKokqkFGMLfMAAAAA\n",
    "3.13": "YwEAAAAAAAAAAAAAAAMAAAADAAAA80AAAACVAFsAAAAAAAAAAABSAgAAAAAAAAAAAAAAAAAAAAAA\n"
    "AFIFAAAAAAAAAAAAAAAAAAAAAAAAVQA1AQAAAAAAACQAKQFOKQPaAnRm2gJubtoEcmVsdSkB2gF4\n"
    "cwEAAAAg2gFt2gg8bGFtYmRhPnIGAAAAAQAAAHMQAAAAgACMIo8liSWPKokqkFGMLfMAAAAA\n",
}


def made(shop, container):
    return keras_models(shop, container, maker=Path(__file__).with_name("make_kinds.py"))


def assert_gives(shop, dist, answers):
    """The published graph gives what Keras gave when it made the model. The build compared the library."""
    ((name, model),) = json.loads((dist / "manifest.json").read_text())["models"].items()
    (source,), (output,) = ([tensor["name"] for tensor in model[side]] for side in ("inputs", "outputs"))
    with np.load(answers) as arrays:
        trial = Trial((dist / f"{name}.pb").read_bytes(), [output], [{source: arrays["images"]}])
        (run,) = run_trials(shop, "tf-2.14.1", [trial])[0].runs
        np.testing.assert_allclose(run.outputs[output], arrays["scores"], atol=1e-5)


def keras_file(path, *layers):
    """Only the parts of a .keras file that are read before Keras is."""
    config = {"module": "keras", "class_name": "Sequential", "config": {"name": "m", "layers": layers}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "3.5.0"}))
        archive.writestr("config.json", json.dumps(config))
    return path


def lambda_layer(code):
    function = {"class_name": "__lambda__", "config": {"code": code, "defaults": None, "closure": None}}
    return {"module": "keras.layers", "class_name": "Lambda", "config": {"name": "f", "function": function}}


def download_recipe(project, url, content, **keys):
    model = {"url": url, "sha256": hashlib.sha256(content).hexdigest(), **keys}
    recipe = {"schema": 1, "tensorflow": "2.14.1", "targets": ["linux-x86_64"], "artifacts": ["graphs"]}
    project.write("recipes/app.yaml", json.dumps(recipe | {"models": {"m": model}}))


def test_check_says_what_to_do_with_a_keras_model(project):
    def check(*layers):
        keras_file(project.root / "my é.keras", *layers)
        return project.run("check", "--model", "my é.keras", "--tensorflow", "1.1", status=1).stdout

    *_, note, command = check(lambda_layer("")).splitlines()
    assert "Lambda" in note
    assert shlex.split(command)[1:-1] == [
        *("opkiln", "export", "--model", "my é.keras", "--tensorflow", "1.1", "--to")
    ]
    refusal = check({"module": None, "class_name": "Doubled", "config": {"name": "twice"}})
    assert "cannot mend it): the file lacks the code of Doubled" in refusal
    assert "next:" not in refusal


@pytest.mark.parametrize("python", BYTECODE)
def test_the_bytecode_of_another_python_is_never_run(shop, tmp_path, python):
    model = keras_file(tmp_path / "m.keras", lambda_layer(BYTECODE[python]))
    with pytest.raises(BuildError, match=r"(?s)bytecode of another Python than 3\.11.*model\.export"):
        model_signature(shop, model)


def test_a_download_that_is_an_archive_needs_its_member(project, tmp_path):
    content = Path(shutil.make_archive(tmp_path / "m", "gztar", DIGITS.parent, DIGITS.name)).read_bytes()
    with serving({"/m.tgz": content}) as server:
        download_recipe(project, f"{server.url}/m.tgz", content)
        refusal = project.run("build", status=2).stderr
    assert f"recipes/app.yaml:1: {server.url}/m.tgz: this is an archive" in refusal
    assert "`member`" in refusal


@pytest.mark.full
@pytest.mark.parametrize(
    ("container", "name"),
    [
        *((TF1, name) for name in ("frozen.pb", "frozen.pbtxt", "checkpoint", "saved", "model.h5")),
        *((keras, name) for keras in (KERAS_2, KERAS_3) for name in ("model.keras", "model.h5", "saved")),
    ],
)
def test_three_commands_build_it(shop, project, container, name):
    folder, model = made(shop, container), f"Mon modèle/é {name}"
    (project.root / "Mon modèle").mkdir()
    (shutil.copytree if (folder / name).is_dir() else shutil.copyfile)(folder / name, project.root / model)
    project.run("init", "--model", model)
    project.run("lock")
    is_for_arm_too = (container, name) == (KERAS_3, "model.keras")
    project.run("build", *(() if is_for_arm_too else ("--target", "linux-x86_64")))
    built = list(project.root.glob("dist/*/linux-*"))
    assert len(built) == 1 + is_for_arm_too
    for dist in built:
        assert json.loads((dist / "manifest.json").read_text())["evidence"] == "ran"
        assert_gives(shop, dist, folder / "model.npz")


@pytest.mark.full
@pytest.mark.parametrize(
    ("container", "name", "member"),
    [
        (TF1, "frozen.pb", None),
        (KERAS_2, "model.keras", None),
        (TF1, "all.zip", "checkpoint/model.ckpt-7"),
        (KERAS_2, "all.zip", "saved"),
    ],
)
def test_a_downloaded_model(shop, project, tmp_path, container, name, member):
    folder = made(shop, container)
    content = Path(
        shutil.make_archive(tmp_path / "all", "zip", folder) if member else folder / name
    ).read_bytes()
    with serving({f"/{name}?raw=1": content}) as server:
        download_recipe(
            project, f"{server.url}/{name}?raw=1", content, **{"member": member} if member else {}
        )
        project.run("lock")
        project.run("build")
    assert_gives(shop, project.root / "dist/app/linux-x86_64", folder / "model.npz")


@pytest.mark.full
def test_a_keras_2_download_that_does_not_look_it_asks_for_its_producer(shop, project):
    content = (made(shop, KERAS_2) / "model.h5").read_bytes()
    with serving({"/get": content}) as server:
        download_recipe(project, f"{server.url}/get", content)
        assert 'add `producer: "2.15.1"`' in project.run("build", status=2).stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("container", "name"), [(KERAS_2, "lambda.h5"), (KERAS_3, "lambda.keras"), (KERAS_3, "custom")]
)
def test_layers_with_code(shop, project, container, name):
    folder = made(shop, container)
    project.run("init", "--model", folder / name, "--tensorflow", "1.14.0", "--producer", container[3:])
    project.run("build", "--target", "linux-x86_64")
    (dist,) = project.root.glob("dist/*/linux-x86_64")
    assert_gives(shop, dist, (folder / name).with_suffix(".npz"))


@pytest.mark.full
@pytest.mark.parametrize(
    ("container", "name", "says"),
    [
        (TF1, "lambda.h5", "bytecode of another Python"),
        (KERAS_3, "lambda_global.keras", "name 'SCALE' is not defined"),
        (KERAS_3, "custom.keras", "Could not locate class 'Doubled'"),
    ],
)
def test_layers_whose_code_is_lost_are_refused(shop, project, container, name, says):
    refusal = project.run("init", "--model", made(shop, container) / name, status=1).stderr
    assert says in refusal
    assert "model.export" in refusal
    assert not list(project.root.iterdir())
