from support import REPO

from opkiln import api


def test_a_lone_name_is_not_taken_for_its_letters(project):
    opened, digits = api.Project(project.root), REPO / "models/digits/digits.pb"
    assert list(opened.plan("classifier", "linux-armv7")) == ["classifier/linux-armv7"]
    assert opened.check(digits, "2.14.1", inputs="image", outputs="probabilities").runs
