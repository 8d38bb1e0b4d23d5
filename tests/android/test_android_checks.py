"""The checks, on tiny libraries that real clang and lld make for Android."""

import zipfile

import pytest
import stand_in_ndk

from opkiln.errors import BuildError
from opkiln.platforms.android.abis import ABIS
from opkiln.platforms.android.apk import check_library, check_package, store_warnings
from opkiln.platforms.android.jni import NativeMethod

PAGES_16K, PAGES_4K = "-Wl,-z,max-page-size=16384", "-Wl,-z,max-page-size=4096"


@pytest.fixture
def library(shop, ndk, tmp_path):
    return lambda abi, *flags: stand_in_ndk.link(shop, ndk, tmp_path / "libx.so", abi, *flags).read_bytes()


def package(path, files, *, page=16384, compression=zipfile.ZIP_STORED):
    """Each entry starts at an odd multiple of `page`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.extra = bytes((page - archive.fp.tell() - 30 - len(name)) % (2 * page))
            archive.writestr(entry, data, compression)
    return path


@pytest.mark.parametrize("abi", ABIS)
def test_a_library_passes_for_its_own_abi_only(library, abi):
    data = library(abi, PAGES_16K)
    assert "libc.so" in check_library("libx.so", data, abi, api_level=21)[0]
    for other in ABIS.keys() - {abi}:
        with pytest.raises(BuildError, match=f"not a library for {other}"):
            check_library("libx.so", data, other)


@pytest.mark.report(16)
@pytest.mark.parametrize("abi", ["arm64-v8a", "x86_64"])
def test_64_bit_libraries_with_4_kb_pages_are_refused(library, abi):
    with pytest.raises(BuildError, match=r"(?s)aligned to 4096.*max-page-size=16384"):
        check_library("libx.so", library(abi, PAGES_4K), abi)


@pytest.mark.report(16)
def test_32_bit_libraries_may_have_4_kb_pages(library, tmp_path):
    apk = package(
        tmp_path / "a.apk", {"lib/armeabi-v7a/libx.so": library("armeabi-v7a", PAGES_4K)}, page=4096
    )
    assert "16 KB" not in "".join(check_package(apk, ["armeabi-v7a"], ["libx.so"]))


@pytest.mark.report(16)
def test_a_stored_64_bit_library_must_start_on_a_16_kb_page(library, tmp_path):
    files, arguments = (
        {"lib/arm64-v8a/libx.so": library("arm64-v8a", PAGES_16K)},
        (["arm64-v8a"], ["libx.so"]),
    )
    with pytest.raises(BuildError, match=r"byte 4096 of a.apk, not on a 16 KB boundary"):
        check_package(package(tmp_path / "a.apk", files, page=4096), *arguments)
    assert check_package(package(tmp_path / "b.apk", files), *arguments)
    assert check_package(
        package(tmp_path / "c.apk", files, page=4096, compression=zipfile.ZIP_DEFLATED), *arguments
    )


@pytest.mark.report(16)
def test_the_play_store_wants_a_64_bit_counterpart():
    assert "no 64-bit ABI" in store_warnings(["armeabi-v7a"])[0]
    assert "no 64-bit ARM ABI" in store_warnings(["armeabi-v7a", "x86_64"])[0]
    assert store_warnings(["armeabi-v7a", "arm64-v8a"]) == store_warnings(["x86_64"]) == []


@pytest.mark.report(14)
def test_every_abi_needs_every_library(library, tmp_path):
    arm, intel = library("arm64-v8a", PAGES_16K), library("x86_64", PAGES_16K)
    files = {"lib/arm64-v8a/libx.so": arm, "lib/arm64-v8a/libdemo.so": arm, "lib/x86_64/libx.so": intel}
    apk = package(tmp_path / "a.apk", files)
    with pytest.raises(BuildError, match=r"lacks libdemo.so for x86_64"):
        check_package(apk, ["arm64-v8a", "x86_64"], ["libx.so"])
    with pytest.raises(BuildError, match="holds libraries for x86_64"):
        check_package(apk, ["arm64-v8a"], ["libx.so"])
    with pytest.raises(BuildError, match=r"lacks libtensorflow_demo.so for x86_64"):
        check_package(
            package(tmp_path / "a.aar", {"jni/x86_64/libx.so": intel}), ["x86_64"], ["libtensorflow_demo.so"]
        )


@pytest.mark.report(14)
def test_what_a_library_needs_is_on_the_device_or_beside_it(shop, ndk, library, tmp_path):
    helper = stand_in_ndk.link(
        shop, ndk, tmp_path / "libhelp.so", "x86_64", PAGES_16K, "-Wl,-soname,libhelp.so"
    )
    files = {"lib/x86_64/libx.so": library("x86_64", PAGES_16K, "libhelp.so", "-llog")}
    with pytest.raises(BuildError, match=r"needs libhelp.so, which neither"):
        check_package(package(tmp_path / "a.apk", files), ["x86_64"], ["libx.so"])
    files["lib/x86_64/libhelp.so"] = helper.read_bytes()
    assert check_package(package(tmp_path / "a.apk", files), ["x86_64"], ["libx.so"])


def test_a_glibc_library_is_not_an_android_one(shop):
    glibc = shop.tree(stand_in_ndk.COMPILERS).path / "opt/env/lib/libz.so.1"
    with pytest.raises(BuildError, match="linked against glibc"):
        check_library("libz.so", glibc.read_bytes(), "x86_64")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-nostartfiles", "lacks the note"),
        ("-Wl,--hash-style=gnu", "only a GNU hash table.*23"),
    ],
)
def test_what_an_old_device_cannot_load_is_refused(library, flag, cause):
    with pytest.raises(BuildError, match=cause):
        check_library("libx.so", library("armeabi-v7a", flag), "armeabi-v7a", api_level=21)


@pytest.mark.parametrize(
    ("flag", "since"),
    [("-Wl,--pack-dyn-relocs=android", 23), ("-fno-emulated-tls", 29), ("-Wl,--pack-dyn-relocs=relr", 30)],
)
def test_newer_loader_features_need_a_newer_api_level(library, tmp_path, flag, since):
    code = "static int x; int* pointer = &x;" + ("__thread int y;" if "tls" in flag else "")
    (tmp_path / "more.c").write_text(code)
    data = library("arm64-v8a", PAGES_16K, "more.c", flag)
    assert check_library("libx.so", data, "arm64-v8a", api_level=since)
    with pytest.raises(BuildError, match=f"only from API level {since}"):
        check_library("libx.so", data, "arm64-v8a", api_level=since - 1)


def test_hard_floats_are_not_armeabi_v7a(library):
    data = bytearray(library("armeabi-v7a"))
    data[37] = 4  # EF_ARM_ABI_FLOAT_HARD, which clang will not set for Android.
    with pytest.raises(BuildError, match="passes floats in VFP registers"):
        check_library("libx.so", bytes(data), "armeabi-v7a")


def test_a_library_for_a_newer_android_is_refused(library):
    with pytest.raises(BuildError, match="linked for API level 21, above the target's 19"):
        check_library("libx.so", library("armeabi-v7a"), "armeabi-v7a", api_level=19)


def test_files_that_were_cut_short_are_named(library, tmp_path):
    for length in (0, 30, 700):
        with pytest.raises(BuildError, match=r"libx.so is not a whole ELF shared library"):
            check_library("libx.so", library("x86_64", PAGES_16K)[:length], "x86_64", api_level=21)
    with pytest.raises(BuildError, match=r"a.apk is not a whole zip"):
        check_package(stand_in_ndk.write(tmp_path / "a.apk", b"PK"), ["x86_64"], [])


def test_jni_names_are_mangled_as_the_specification_says():
    method = NativeMethod("a/b_c/D$E", "é_f", "(I[Ljava/lang/String;)V")
    short = "Java_a_b_1c_D_00024E__000e9_1f"
    assert method.symbols == (short, f"{short}__I_3Ljava_lang_String_2")
