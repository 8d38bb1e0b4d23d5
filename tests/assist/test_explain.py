import json
import re
import subprocess
import time

import pytest

from opkiln.assist.explain import explain, known_messages


@pytest.mark.parametrize("message", known_messages(), ids=lambda message: message["example"][:40])
def test_each_message_has_exactly_its_own_explanation(message):
    (found,) = explain(f"12-25 10:00:00.000 E/app: {message['example']}\n")
    assert re.fullmatch(re.sub(r"(\\\{\w+\\\})+", ".+", re.escape(message["cause"])), found.cause)


def test_a_pasted_message_may_be_coloured_wrapped_and_curled(project):
    pasted = "\x1b[31mNodeDef mentions\r\n   attr \u2018dilations\u2019 not in Op<name=Conv2D\x1b[0m"
    with project.start("explain", "--json", stdin=subprocess.PIPE) as child:
        (found,) = json.loads(child.communicate(pasted)[0])["explanations"]
    assert "'dilations'" in found["cause"]
    assert found["mend"].startswith("opkiln export")


def test_a_utf16_log_and_an_unknown_message(project):
    project.write("log.txt", "Op type not registered 'Erf'".encode("utf-16"))
    assert "no op Erf" in project.run("explain", "--file", "log.txt").stdout
    assert "not a message that opkiln knows" in project.run("explain", "--message", "hello", status=1).stderr


def test_a_long_log_is_quick():
    start = time.process_time()
    assert len(explain("No implementation RenderScript x " * 30_000 + "No space left on device")) == 1
    assert time.process_time() - start < 10
