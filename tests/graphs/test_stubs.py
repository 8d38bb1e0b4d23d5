"""mypy's view of TensorFlow's messages."""

import subprocess
import sys

from stubs import generate


def test_the_stubs_are_those_of_the_descriptors():
    assert generate.STUB.read_text() == generate.stub_text(), "generate them again: ./run stubs"


def test_mypy_finds_a_misspelt_field(tmp_path):
    program = tmp_path / "misspelt.py"
    program.write_text(
        "from opkiln.graphs.ir.messages import GraphDef\n"
        "GraphDef().node[0].attr['T'].list.shape[0].dim[0].size + 1\n"
        "GraphDef().node[0].inputs\n"
    )
    root = generate.STUB.parents[1]
    done = subprocess.run([sys.executable, "-m", "mypy", program], cwd=root, capture_output=True, text=True)
    errors = [line for line in done.stdout.splitlines() if "error:" in line]
    assert len(errors) == 1, done.stdout
    assert ':3: error: "NodeDef" has no attribute "inputs"' in errors[0]
