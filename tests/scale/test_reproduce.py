import io
import json
import os
import time
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opkiln.containers.jobs import Job
from opkiln.pipeline.differences import differences, places_in
from opkiln.pipeline.reproduce import elsewhere

# Overwrites a message in a real ELF file with the time, as __TIME__ would.
PLANT = """
    cp /bin/true lib.so
    at=$(grep -abo 'Exit with a status code' lib.so | cut -d: -f1)
    date +'built at %s.%N' | tr -d '\\n' | dd of=lib.so bs=1 seek=$at conv=notrunc status=none
"""


def test_a_clean_build_reproduces_with_every_step_run_again(tiny):
    done = tiny.run("reproduce", "--recipe", "app", "--target", "linux-armv7")
    assert done.stdout == "app/linux-armv7: reproduced; all 9 files are identical\n"
    counts = [
        done.stderr.count(word) for word in ("compiling", "unpack source ...", "download libtiny.tar ...")
    ]
    assert counts == [2, 2, 1]
    assert os.listdir(tiny.root / "dist") == ["app"]


@pytest.mark.report(18)
def test_a_planted_timestamp_fails_and_its_section_is_named(tiny):
    tiny.write("build.sh", PLANT)
    tiny.run("build")
    first = tiny.published()
    lines = tiny.run("reproduce", status=1).stdout.splitlines()
    assert lines[1] == "  lib.so"
    assert lines[2].startswith("    section .rodata: byte ")
    assert lines[2].count("built at ") == 2
    assert lines[3].startswith("  so these differ too: manifest.json")
    assert tiny.published() == first
    second = tiny.root / "dist/.reproduced/app/linux-armv7/lib.so"
    assert second.read_bytes() != (tiny.dist / "lib.so").read_bytes()


@pytest.mark.full
def test_dist_is_judged_as_it_lies_and_one_from_other_inputs_is_refused_at_once(tiny):
    tiny.run("build")
    (tiny.dist / "include/lib.h").write_text("#pragma twice\n")
    (tiny.dist / "demo").chmod(0o644)
    (tiny.dist / "extra").touch()
    (build,) = json.loads(tiny.run("reproduce", "--json", status=1).stdout)["builds"]
    assert {difference["file"]: difference["places"] for difference in build["differences"]} == {
        "demo": ["executable in only one build"],
        "extra": ["only in the first build"],
        "include/lib.h": ['line 1: "#pragma twice", then "#pragma once"'],
    }
    tiny.write("targets/linux-armv7.yaml", "schema: 1\nos: linux\nabi: armv7\nflags: [-O1]\n")
    stderr = tiny.run("reproduce", status=2).stderr
    assert "changed: target" in stderr
    assert "compiling" not in stderr


@pytest.mark.full
def test_the_second_build_has_another_path_user_umask_time_zone_and_job_count(shop):
    def circumstances(bench):
        with bench.store.workdir() as work:
            (work / "file").touch()
            mode = (work / "file").stat().st_mode
        uid, name = bench.run(Job("shell", ["sh", "-c", "id -u; id -un"])).lines
        assert name == "builder"
        places = [bench.catalogue.root, bench.tree("shell").path, bench.store.shared("bazel")]
        return [*places, uid, mode, time.strftime("%z"), bench.settings.jobs, os.environ.get("USER")]

    usual = circumstances(shop)
    with elsewhere(shop, shop.settings) as other:
        varied = circumstances(other)
        assert other.run(Job("shell", ["nproc"])).lines == ("1",)
    assert all(one != two for one, two in zip(usual, varied, strict=True))
    assert circumstances(shop) == usual


def zipped(entries, date=(2000, 1, 1, 0, 0, 0)):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name, date), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def test_a_difference_is_followed_into_nested_archives_and_their_libraries(shop):
    program = (shop.tree("shell").path / "bin/true").read_bytes()
    one, other = (
        zipped({"same": b"x", "app.apk": zipped({"lib/a.so": program.replace(b"Exit with", text)})})
        for text in (b"/home/ann", b"/home/bob")
    )
    (place,) = places_in(one, other)
    assert place.startswith("entry app.apk: entry lib/a.so: section .rodata: byte ")
    assert '"/home/ann' in place
    assert '"/home/bob' in place


def test_the_dates_order_and_presence_of_zip_entries_count():
    entries = {"a": b"1", "b": b"2"}
    assert places_in(zipped({"a": b""}), zipped({"a": b""}, (2026, 1, 2, 3, 4, 6))) == [
        "entry a: its date is (2000, 1, 1, 0, 0, 0), then (2026, 1, 2, 3, 4, 6)"
    ]
    assert places_in(zipped(entries), zipped(dict(reversed(entries.items())))) == [
        "the entries are in another order"
    ]
    assert places_in(zipped({"a": b"1"}), zipped(entries)) == ["entry b: only in the second build"]


def test_a_flood_of_differences_is_cut_short(tmp_path):
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "x.jar").write_bytes(zipped(dict.fromkeys(map(str, range(100)), name)))
    (difference,) = differences(tmp_path / "one", tmp_path / "other")
    assert difference.places[10:] == ("and 90 more",)


@given(st.booleans(), st.integers(0, 2**20), st.integers(1, 255), st.booleans())
def test_any_damage_to_a_library_or_an_archive_is_reported(shop, is_zip, at, change, cut):
    whole = zipped({"a": b"1", "b": b"2"}) if is_zip else (shop.tree("shell").path / "bin/true").read_bytes()
    at %= len(whole)
    damaged = whole[:at] + (b"" if cut else bytes([whole[at] ^ change]) + whole[at + 1 :])
    assert places_in(whole, damaged)
    assert not places_in(damaged, damaged)
