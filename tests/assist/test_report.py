import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opkiln.containers.jobs import Job, Mount
from opkiln.pipeline.describe.report import report_page, treemap

HOSTILE = '"><script>window.injected = true</script>'
MANIFEST = {
    "opkiln": "0.1.0",
    "recipe": "app",
    "target": "linux-armv7",
    "tensorflow": "2.14.1",
    "evidence": "ran",
    "checks": [HOSTILE],
    "warnings": [],
    "notes": [],
    "outputs": {"libtensorflow_inference.so": {"size": 1000, "sha256": "0" * 64}},
    "sizes": {
        "components": {"runtime": 600, "kernels": 300, HOSTILE: 100},
        "ops": {"Conv2D": 200, "Relu": 0},
    },
    "models": {"m": {"ops": {"Conv2D": ["float32"]}, "parity": {"qemu": {"max_abs_error": 1.5e-7}}}},
}
MEASURE = """<script>
const area = element => { const box = element.getBoundingClientRect(); return box.width * box.height; };
const shown = () => [...document.querySelectorAll(".box")].filter(area)
  .map(box => [box.title, area(box) / area(box.parentNode)]);
const components = shown(), text = document.body.innerText;
document.querySelector("label[for=by-ops]").click();
document.title = JSON.stringify({components, ops: shown(), text, injected: window.injected ?? false,
  wide: document.documentElement.scrollWidth > innerWidth});
</script>"""


@given(st.dictionaries(st.text(max_size=3), st.integers(0, 10**7), max_size=30))
def test_boxes_have_their_share_of_the_area_and_stay_inside(sizes):
    boxes = treemap(sizes)
    assert len(boxes) == sum(size > 0 for size in sizes.values())
    for box in boxes:
        assert box.width * box.height / 100**2 == pytest.approx(box.size / sum(sizes.values()), abs=1e-6)
        assert max(box.left + box.width, box.top + box.height) < 100.001


def test_the_page_is_self_contained_and_the_same_whatever_the_order(shop):
    locks = {"shell": shop.lock("shell")}
    page = report_page(MANIFEST, locks)
    assert page == report_page(json.loads(json.dumps(MANIFEST, sort_keys=True)), locks)
    assert re.findall(r"""(?:src|href)="([^"]*)|url\(|<script""", page) == ["data:,"]
    assert "coreutils" in page


def test_the_page_works_in_a_real_browser_on_a_phone_sized_screen(shop, tmp_path):
    (tmp_path / "report.html").write_text(report_page(MANIFEST, {}) + MEASURE)
    # The job's own sandbox, with no network, stands in for Chromium's.
    flags = ["--no-sandbox", "--disable-gpu", "--window-size=400,800", "--dump-dom"]
    argv = ["/usr/lib/chromium/chromium-headless-shell", *flags, "file:///page/report.html"]
    lines = shop.run(Job("chromium", argv, [Mount(tmp_path, "/page")], timeout=300)).lines
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", "\n".join(lines))[1]))
    shares = {"runtime: 600 B": 0.6, "kernels: 300 B": 0.3, f"{HOSTILE}: 100 B": 0.1}
    assert dict(seen["components"]) == pytest.approx(shares, abs=0.01)
    assert dict(seen["ops"]) == pytest.approx({"Conv2D: 200 B": 1}, abs=0.01)
    assert (seen["injected"], seen["wide"]) == (False, False)
    assert HOSTILE in seen["text"]
    assert "max abs error: 1.5e-07" in seen["text"]
