"""Say which outputs of this checkout have the bytes that release one gave. For judging a refactor.

    python tests/released/compare.py [classifier] [exports] [android]

It is no test, since a later release may give better bytes. It judges the checkout in the current folder,
whose environment must run it. `--record` writes one/hashes.json instead, and belongs in release one.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import pytest

from opkiln.api import OpkilnError, Project

CHECKOUT = Path.cwd()
HASHES = Path(__file__).with_name("one") / "hashes.json"


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def classifier(folder):
    (built,) = Project(folder).build("classifier", ["linux-armv7"])
    return {name: sha256(built.folder / name) for name in ("libtensorflow_inference.so", "digits.pb")}


def exports(folder):
    made, hashes = CHECKOUT / "tests/data/made", {}
    for entry in json.loads((made / "manifest.json").read_text()):
        name = f"{entry['name']}.pb"
        try:
            Project(folder).export(made / name, "1.1.0", name, producer=entry["producer"])
            hashes[name] = sha256(folder / name)
        except OpkilnError as error:
            hashes[name] = type(error).__name__
    return hashes


def android(folder):
    """Runs one test that asks for the `dist` fixture of tests/android, and takes what that built."""
    hashes = {}

    class Plugin:
        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items):
            items[:] = [item for item in items if "dist" in item.fixturenames][:1]

        def pytest_runtest_call(self, item):
            dist = item.funcargs["dist"]
            for path in sorted(dist.glob("*/*.a[ap][rk]")):
                hashes[str(path.relative_to(dist))] = sha256(path)

    pytest.main(["-q", "-pno:cacheprovider", f"--basetemp={folder}/t", "tests/android"], [Plugin()])
    return hashes


def main(words):
    parts = {part.__name__: part for part in (classifier, exports, android)}
    released = json.loads(HASHES.read_text()) if HASHES.exists() else {}
    different = 0
    for part in [word for word in words if word != "--record"] or parts:
        with tempfile.TemporaryDirectory() as folder:
            hashes = parts[part](Path(folder))
        if "--record" in words:
            released[part] = hashes
            HASHES.write_text(json.dumps(released, indent=1, sort_keys=True) + "\n")
        for name, then in released[part].items():
            different += hashes.get(name) != then
            print("same     " if hashes.get(name) == then else "different", f"{part}: {name}", flush=True)
    return int(different > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
