"""What goes into the demo, and what its Java makes of a picture."""

import numpy as np
import pytest
from support import exported_by_hand

from opkiln.catalogue.project import Catalogue
from opkiln.errors import InputError
from opkiln.platforms.demo_assets import NoClassifier, bitmap, make_demo
from opkiln.proof.samples import Sample
from opkiln.steps.inputs import Account
from opkiln.steps.step import Work

GREY, SCORES = np.zeros((2, 4, 6, 1), np.float32), np.zeros((2, 3), np.float32)


@pytest.fixture
def demo(project, tmp_path):
    def make(keys="", pixels=GREY, batch=None, outputs=(SCORES,)):
        head = "schema: 1\ntensorflow: 2.14.1\ntargets: [android-x86_64]\nmodels:\n"
        project.write("recipes/app.yaml", f"{head}  m: {{path: m.pb, {keys}}}\n")
        named = {f"y:{number}": array for number, array in enumerate(outputs)}
        described = {
            "inputs": [{"name": "x:0", "dtype": pixels.dtype.name, "shape": [batch, *pixels.shape[1:]]}],
            "outputs": [{"name": name} for name in named],
        }
        exported = exported_by_hand(tmp_path / "m", b"graph", described, [Sample({"x:0": pixels}, named)])
        build = Catalogue(project.root).build("app", "android-x86_64")
        return make_demo(
            Work(build, None, Account(build.catalogue), {}, None, tmp_path / "scratch"), exported
        )

    return make


def test_the_app_is_told_the_first_output_that_scores_classes(demo):
    made = demo(
        "image: {mean: 127.5, std: 127.5}",
        outputs=[np.zeros(2, np.int64), np.zeros((2, 1, 1, 5), np.float32)],
    )
    told = dict(line.split("=") for line in made.assets["model.properties"].decode().split())
    assert told == {
        "input": "x:0",
        "dtype": "float32",
        "output": "y:1",
        "mean": "127.5",
        "std": "127.5",
        "height": "4",
        "width": "6",
        "channels": "1",
    }
    assert made.assets["labels.txt"].endswith(b"class 3\nclass 4\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_read_the_same_however_they_were_saved(demo, project, encoding):
    project.write("labels.txt", "café \r\n猫\r\n<b>\r\n\r\n".encode(encoding))
    made = demo("labels: labels.txt")
    assert (made.assets["labels.txt"].decode(), made.warnings) == ("café\n猫\n<b>\n", [])


def test_too_few_labels_are_filled_in_with_a_warning(demo, project):
    project.write("labels.txt", "cat\n")
    made = demo("labels: labels.txt")
    assert made.assets["labels.txt"] == b"cat\nclass 1\nclass 2\n"
    assert made.warnings == ["m scores 3 classes, but labels.txt names 1"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pixels": np.zeros((2, 784), np.float32)}, "its input is not"),
        ({"pixels": GREY.astype(np.int32)}, "its input is not"),
        ({"batch": 2}, "2 pictures at a time"),
        ({"outputs": [np.zeros((2, 4, 6, 3), np.float32)]}, "none of its outputs"),
    ],
)
def test_other_models_get_a_reason(demo, change, reason):
    with pytest.raises(NoClassifier, match=reason):
        demo(**change)


def test_the_users_picture_is_bundled_if_android_can_read_it(demo, project):
    project.write("cat.jpg", b"\xff\xd8\xff\xe0 cat")
    assert demo("picture: cat.jpg").assets["picture"] == b"\xff\xd8\xff\xe0 cat"
    project.write("cat.jpg", b"\0\0\0\x18ftypheic")
    with pytest.raises(InputError, match=r"app.yaml:5: cat.jpg is not a PNG or JPEG"):
        demo("picture: cat.jpg")
    with pytest.raises(InputError, match=r"app.yaml:5: .*divided by 0"):
        demo("image: {std: 0}")


def test_a_drawn_sample_comes_back_through_the_demos_java(read_picture):
    colours = np.random.default_rng(0).integers(0, 256, (4, 6, 3))
    _, same = read_picture(bitmap(colours[:, :5]), 5, 4, 3)  # Rows of 15 bytes need padding.
    np.testing.assert_array_equal(same, colours[:, :5].ravel())
    _, halved = read_picture(bitmap(colours), 3, 2, 1)
    means = colours.reshape(2, 2, 3, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(halved, (means @ [0.299, 0.587, 0.114]).ravel(), atol=1e-3)
