"""Write preprocess.py, the same for every model, and preprocess.json, which holds all that differs."""

import ast
import json
from pathlib import Path

from opkiln.export.openvino.splitting.halves import Halves

_PARTS = [Path(__file__).parents[1] / "preprocess" / name for name in ("cells.py", "ops.py", "main.py")]
_HEAD = '''"""Turns rows of features into the inputs of model.xml. Written by opkiln.

    import openvino, preprocess

    model = openvino.compile_model("model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    answers = model(preprocess.features(rows))[0]

It needs Python 3.10 and NumPy, and pyfarmhash for hashed and crossed columns. The columns, the vocabularies
and the steps are data, in preprocess.json beside this file.
"""
'''


def script() -> str:
    """The text of preprocess.py: the package `preprocess` as one file."""
    modules: set[str] = set()
    names: dict[str, set[str]] = {}
    bodies = []
    for path in _PARTS:
        source = path.read_text(encoding="utf-8")
        imports = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in imports:
            if isinstance(node, ast.Import):
                modules.add(ast.unparse(node))
            elif node.module and not node.module.startswith("opkiln"):
                names.setdefault(node.module, set()).update(alias.name for alias in node.names)
        bodies.append("\n".join(source.split("\n")[imports[-1].end_lineno :]).strip() + "\n")
    lines = sorted(modules) + [
        f"from {module} import {', '.join(sorted(names[module]))}" for module in sorted(names)
    ]
    return "\n".join([_HEAD, *lines, "", "\n\n".join(bodies)])


def plan(halves: Halves) -> str:
    """The text of preprocess.json, with one column, step or vocabulary on each line."""
    sections = {
        "columns": [json.dumps(feature.column._asdict()) for feature in halves.features],
        "inputs": [json.dumps([entry.name, entry.port]) for entry in halves.inputs],
        "steps": [json.dumps(step) for step in halves.program.steps],
        "tables": [json.dumps(pair) for pair in halves.program.lookup_tables.items()],
    }
    parts = (f'"{name}": [\n  ' + ",\n  ".join(lines) + "\n]" for name, lines in sections.items())
    return "{\n" + ",\n".join(parts) + "\n}\n"
