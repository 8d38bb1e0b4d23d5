import os

import pytest

from opkiln.errors import InputError
from opkiln.store.gc import parse_size, trim


def fill(store, key, age):
    files = store.entry("steps", key, lambda folder: (folder / "file").write_bytes(bytes(10_000)))
    os.utime(files.parent, (1000 - age, 1000 - age))
    return files


def test_the_least_recently_used_go_first(new_store):
    with new_store() as store:
        old, middle, new = (fill(store, key, age) for key, age in (("c", 3), ("a", 2), ("b", 1)))
        store.find("steps", "c")
    trimmed = trim(new_store(), 25_000)
    assert [path.exists() for path in (old, middle, new)] == [True, False, True]
    assert trimmed.after <= 25_000 < trimmed.before


def test_what_a_running_build_holds_is_kept(new_store):
    with new_store() as finished:
        unused = fill(finished, "unused", 1)
    running = new_store()
    held = fill(running, "held", 2)
    with running.workdir() as work:
        assert trim(new_store(), 0).in_use > 10_000
        assert (work.exists(), held.exists(), unused.exists()) == (True, True, False)


def test_a_compile_cache_is_trimmed_file_by_file(new_store):
    with new_store() as store:
        cas = store.shared("disk") / "cas"
    cas.mkdir()
    for used in range(4):
        (cas / str(used)).write_bytes(bytes(100))
        os.utime(cas / str(used), (used, used))
    trim(new_store(), 200)
    assert sorted(path.name for path in cas.iterdir()) == ["2", "3"]


def test_a_folder_that_is_not_a_cache_loses_nothing(project):
    mine = project.write("logs/mine.txt", "mine")
    for _ in range(2):
        project.run("gc", "--max-size", "0", env={"OPKILN_CACHE": project.root})
    assert mine.exists()


def test_sizes():
    assert [parse_size(text) for text in ("0", "1.5kB", "2 G", "1gib")] == [0, 1500, 2 * 10**9, 2**30]
    with pytest.raises(InputError, match="not a size"):
        parse_size("-1")
