"""What reaches a CI log, and how the program ends when it is stopped, starved or not listened to."""

import io
import json
import os
import re
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opkiln import console

HOSTILE = "x\n::error::a\r  ::add-mask::b ##[group]c\x1b[0Ksection_start:1:d\r\x1b[0K"
PIECES = st.lists(st.sampled_from([*":# \t\xa0\n\r[x\\\x1b\u2028", "::", "##[", "vso"]), max_size=12)


def commands_in(log):
    """As GitHub's runner and GitLab's viewer find them."""
    lines = re.split("[\r\n]", log)
    found = [line for line in lines if line.lstrip().startswith("::") or re.search(r"##(vso)?\[", line)]
    return found + re.findall(r"section_(?:start|end):\d+:\S+\r\x1b\[0K", log)


@given(PIECES)
def test_no_text_is_a_command_however_it_is_cut_into_writes(pieces):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", log := io.StringIO())
        with console.guarded():
            print(*pieces, sep="")
    assert commands_in(log.getvalue()) == []


@given(PIECES)
def test_json_keeps_its_meaning(pieces):
    value = {"text": "".join(pieces)}
    assert json.loads(console.harmless(json.dumps(value, indent=2, ensure_ascii=False))) == value


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["list"], 0), (["check", "--model", HOSTILE, "--tensorflow", "1.1.0"], 2), ([HOSTILE], 2)],
    ids=["stdout", "an error", "bad usage"],
)
def test_a_users_text_reaches_the_log_as_no_command(project, arguments, status):
    project.write(
        "targets/own.yaml", json.dumps({"schema": 1, "os": "linux", "abi": "armv7", "description": HOSTILE})
    )
    done = project.run(*arguments, status=status)
    assert "add-mask" in done.stdout + done.stderr
    assert commands_in(done.stdout + done.stderr) == []


def test_opkilns_own_folds_are_the_only_commands_of_a_failed_build(app):
    app.choose(f"path: {json.dumps(HOSTILE)}")
    stderr = app.run("build", status=2, env={"GITHUB_ACTIONS": "true"}).stderr
    assert "add-mask" in stderr
    assert commands_in(stderr) == ["::group::app/linux-armv7", "::endgroup::"]


@pytest.mark.parametrize("arguments", [["--help"], ["schema"]])
def test_a_reader_that_has_gone_away_gives_no_traceback(project, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with project.start(*arguments, stdout=writer) as child:
        os.close(writer)
        assert (child.communicate()[1], child.returncode) == ("", 141)


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [(">&-", 0, ""), ("<&- >&- 2>&-", 0, ""), (">/dev/full", 3, "error: No space left on device")],
)
def test_closed_and_full_streams(project, redirection, status, said):
    project.program = ["sh", "-c", f'"$@" {redirection}', "-", *project.program]
    done = project.run("explain", "--json", "--message", "Op type not registered 'Erf'", status=status)
    assert done.stderr.split("\n")[0] == said


STOP_AT_IMPORT = """
import signal, sys
class Finaliser:
    def __del__(self): signal.raise_signal(signal.SIGINT)
def hook(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        {stop}
sys.addaudithook(hook)
from opkiln.commands.program import main
main()
"""


@pytest.mark.parametrize(
    ("module", "stop"),
    [
        ("invoke", "signal.raise_signal(signal.SIGINT)"),
        ("opkiln.commands.usage", "signal.raise_signal(signal.SIGTERM)"),
        ("pydantic_core._pydantic_core", "signal.raise_signal(signal.SIGINT)"),
        ("pydantic", "Finaliser()"),
    ],
)
def test_ctrl_c_during_an_import(project, module, stop):
    project.program = [sys.executable, "-c", STOP_AT_IMPORT.format(module=module, stop=stop)]
    assert project.run("list", status=130).stderr == "interrupted\n"


@pytest.mark.full
def test_ctrl_c_at_any_moment_after_pythons_own_start(project):
    script = "from opkiln.commands import program as p; w = p._run\n"
    script += "p._run = lambda *given: (print(flush=True), w(*given)); p.main()"
    project.program = [sys.executable, "-c", script]
    for delay in range(40):
        with project.start("plan", "--recipe", "classifier") as child:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(delay / 100)
            child.send_signal(signal.SIGINT)
            assert (child.communicate()[1], child.returncode) == ("interrupted\n", 130)
