import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPO

from opkiln.containers.jobs import Job, Mount
from opkiln.pipeline.describe.report import report_page, treemap
from opkiln.units import size

HOSTILE = '"><script>window.injected = true</script>'
MANIFEST = json.loads((REPO / "tests/released/one/classifier-manifest.json").read_bytes())
MANIFEST["checks"].append(HOSTILE)
MANIFEST["sizes"]["components"][HOSTILE] = 200_000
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
    assert len(boxes) == sum(count > 0 for count in sizes.values())
    for box in boxes:
        assert box.width * box.height / 100**2 == pytest.approx(box.size / sum(sizes.values()), abs=1e-6)
        assert max(box.left + box.width, box.top + box.height) < 100.001


def test_the_page_is_self_contained_and_the_same_whatever_the_order(shop):
    locks = {"shell": shop.lock("shell")}
    page = report_page(MANIFEST, locks)
    assert page == report_page(
        json.loads(json.dumps(MANIFEST), object_pairs_hook=lambda pairs: dict(pairs[::-1])), locks
    )
    assert re.findall(r"""(?:src|href)="([^"]*)|url\(|<script""", page) == ["data:,"]
    assert "coreutils" in page


def test_the_page_works_in_a_real_browser_on_a_phone_sized_screen(shop, tmp_path):
    (tmp_path / "report.html").write_text(report_page(MANIFEST, {}) + MEASURE)
    # The job's own sandbox, with no network, stands in for Chromium's.
    flags = ["--no-sandbox", "--disable-gpu", "--window-size=400,800", "--dump-dom"]
    argv = ["/usr/lib/chromium/chromium-headless-shell", *flags, "file:///page/report.html"]
    lines = shop.run(Job("chromium", argv, [Mount(tmp_path, "/page")], timeout=300)).lines
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", "\n".join(lines))[1]))
    for view in ("components", "ops"):
        sizes = MANIFEST["sizes"][view]
        shares = {f"{name}: {size(n)}": n / sum(sizes.values()) for name, n in sizes.items() if n}
        assert len(shares) > 5
        assert dict(seen[view]) == pytest.approx(shares, abs=0.01)
    assert (seen["injected"], seen["wide"]) == (False, False)
    assert HOSTILE in seen["text"]
    assert "max abs error: 5.4e-06" in seen["text"]
