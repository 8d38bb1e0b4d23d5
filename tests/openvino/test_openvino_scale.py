"""A million rows. Run with -s to see the figures."""

import time

import pytest
from openvino_support import DATA

from opkiln.containers.jobs import Job, Mount
from opkiln.export.openvino import converter
from opkiln.export.openvino.command import export_command
from opkiln.export.request import ModelRequest

MODEL = DATA / "hashed_crossed_tf215"
_PROGRAM = """
import csv, itertools, resource, sys, time
sys.path.insert(0, "/io/out")
import preprocess

for count in (100_000, 1_000_000):
    rows = list(itertools.islice(csv.DictReader(open("/io/rows.csv")), count))
    start = time.process_time()
    assert len(preprocess.features(rows)["age"]) == count
    print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


@pytest.mark.full
def test_a_million_rows_take_linear_time_and_memory(shop, tmp_path, monkeypatch):
    header, *rows = (MODEL / "rows.csv").read_text(encoding="utf-8").splitlines()
    with (tmp_path / "rows.csv").open("w", encoding="utf-8") as file:
        print(header, file=file)
        for number in range(1_000_000):  # No two ages are alike.
            print(f"{17 + number / 16384},{rows[number % len(rows)].partition(',')[2]}", file=file)
    outcomes, run = [], shop.run

    def recording(*arguments, **options):
        outcomes.append(run(*arguments, **options))
        return outcomes[-1]

    monkeypatch.setattr(shop, "run", recording)
    start = time.process_time()
    text = export_command(
        shop, ModelRequest(MODEL / "saved_model", samples=tmp_path / "rows.csv"), tmp_path / "out"
    )
    host = time.process_time() - start
    print(text, f"host {host:.0f} s", [(job.cpu_seconds, job.peak_bytes) for job in outcomes])
    assert "1000000 sample rows" in text
    freezing, *streaming = (job.peak_bytes for job in outcomes)
    assert max(streaming) < 2 * freezing  # The proof holds one batch at a time.

    lines = run(Job(converter.CONTAINER, ["python", "-c", _PROGRAM], [Mount(tmp_path, "/io")])).lines
    print("features:", lines)
    small, large = ([float(figure) for figure in line.split()] for line in lines[-2:])
    assert large[0] < 20 * small[0]
    assert large[1] < 12 * small[1]
