from dataclasses import replace

import pytest
from cpu_lab import Lab

from opkiln.platforms.base import Launcher


@pytest.fixture(scope="session")
def x86_lab(shop, tmp_path_factory):
    return Lab.build(shop, "linux-x86_64", tmp_path_factory.mktemp("x86"))


@pytest.fixture(scope="session")
def lab(x86_lab):
    return x86_lab


@pytest.fixture(scope="session")
def sanitized_lab(shop, tmp_path_factory):
    """The back end and XNNPACK under AddressSanitizer, whose allocator also serves the rest."""
    runtime = "usr/lib/x86_64-linux-gnu/libasan.so.8"
    flags = [r"--per_file_copt=.*cpu[:./].*@-fsanitize=address,-fno-sanitize-address-globals-dead-stripping"]
    linked = shop.tree("asan").path / runtime
    lab = Lab.build(shop, "linux-x86_64", tmp_path_factory.mktemp("asan"), flags, linked)
    assert b"__asan_report_load" in (lab.folder / "libtensorflow_inference.so").read_bytes()
    env = {"LD_PRELOAD": f"/{runtime}", "ASAN_OPTIONS": "detect_leaks=0:detect_container_overflow=0"}
    return replace(lab, launcher=Launcher("asan", (), "under AddressSanitizer"), env=env)
