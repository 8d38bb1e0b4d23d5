import os

import pytest

from opkiln.catalogue.slim import Library
from opkiln.store.gc import trim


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


SIZES = {"0": 0, "1.5kB": 1500, "8G": 8 * 10**9, "1gib": 2**30, "4.1 MB": 4_100_000, "2_500": 2500}


@pytest.mark.parametrize(("text", "count"), SIZES.items())
def test_a_size_in_a_recipe(text, count):
    assert Library(size_budget=text).size_budget == count


@pytest.mark.parametrize("text", ["-1", "2,5 MB", "2 MB or so", "8 Mbit"])
def test_what_is_not_a_size(text):
    with pytest.raises(ValueError, match="not a size"):
        Library(size_budget=text)


def test_gc_reads_sizes_in_the_same_way(project):
    project.run("gc", "--max-size", "8G", env={"OPKILN_CACHE": project.root})
    done = project.run("gc", "--max-size", "2,5 MB", env={"OPKILN_CACHE": project.root}, status=2)
    assert '"2,5 MB" is not a size' in done.stderr
