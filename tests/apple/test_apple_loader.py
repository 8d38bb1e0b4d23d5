"""The loader and the list of imports, held against Darwin's own headers and macOS's exports."""

import re
import shutil

import pytest
from apple_lab import HERE, Lab

from opkiln.platforms.apple.imports import BINDER, imports_of
from opkiln.platforms.apple.systems import DEVICE, MAC, numbers

HEADERS = """ctype dirent dlfcn errno execinfo fcntl fenv fnmatch locale mach-o/dyld mach/mach_time math
nl_types pthread setjmp signal stdio stdlib string sys/mman sys/stat sys/sysctl time unistd wchar xlocale"""


@pytest.fixture(scope="module")
def loader(shop, tmp_path_factory):
    lab = Lab(shop, shop.catalogue.build("classifier", "ios-arm64"), tmp_path_factory.mktemp("loader"))
    lab.add_loader()
    return lab.folder / "loader"


@pytest.fixture
def lab(request, shop, loader, tmp_path):
    shutil.copy(loader, tmp_path)
    return Lab(shop, shop.catalogue.build("classifier", getattr(request, "param", "ios-arm64")), tmp_path)


@pytest.fixture(scope="module")
def imports(shop):
    return imports_of(shop.catalogue)


@pytest.mark.parametrize(("lab", "dot"), [("ios-arm64", 0), ("macos-arm64", 1)], indirect=["lab"])
def test_the_stand_ins_do_what_darwins_headers_say(lab, dot):
    lab.link("calls", (HERE / "darwin_calls.c").read_text(), "-fno-builtin")
    outcome = lab.emulate("calls")
    assert outcome.status == 0, outcome.lines
    assert f"dot products: {dot}" in outcome.lines
    assert any(re.fullmatch(r"0 of \d\d checks failed", line) for line in outcome.lines)


def test_every_listed_import_has_a_stand_in(lab, imports):
    names = sorted(imports.first_versions(DEVICE).keys() - {BINDER})
    source = "".join(f'extern char s{number} __asm__("_{name}");\n' for number, name in enumerate(names))
    source += f"char* volatile all[] = {{{', '.join(f'&s{number}' for number in range(len(names)))}}};\n"
    lab.link("all", source + "int main(void) { return all[0] ? 3 : 4; }")
    outcome = lab.emulate("all")
    assert (outcome.status, outcome.lines) == (3, ())


def test_an_import_with_no_stand_in_stops_the_run_by_name_though_it_is_never_called(lab):
    source = """int getattrlist(), kqueue() __attribute__((weak_import)), puts(const char*);
    int main(int count, char** words) { puts("ran"); return count > 5 ? getattrlist() + kqueue() : 0; }"""
    lab.link("odd", source, more_imports=["getattrlist", "kqueue"])
    outcome = lab.emulate("odd")
    (line,) = outcome.lines
    assert outcome.status == 70 and line.startswith("loader: /app/odd has imports with no stand-in: ")
    assert set(line.split()[-2:]) == {"getattrlist", "kqueue"}


@pytest.mark.parametrize(("kilobytes", "fits"), [(400, True), (600, False)])
def test_a_thread_has_only_the_stack_that_it_would_on_a_phone(lab, kilobytes, fits):
    source = """int down(int n) { char frame[1000] = {0}; return n ? down(n - 1) + frame[0] : 0; }
    int main(int count, char** words) { return down(count * KILOBYTES); }"""
    lab.link("deep", source, "-O0", f"-DKILOBYTES={kilobytes}")
    assert (lab.emulate("deep").status == 0) == fits


def test_a_library_is_found_by_its_install_name_and_chained_fixups_are_refused(lab):
    source = "int table[] = {1, 2, 3}; __attribute__((constructor)) static void start(void) { table[2] = 9; }"
    lab.link("libone.dylib", source, "-O0", "-dynamiclib", "-Wl,-install_name,@rpath/libone.dylib")
    program = "extern int table[]; int* volatile third = table + 2; int main(void) { return *third; }"
    lab.link("found", program, "libone.dylib", "-Wl,-rpath,@executable_path")
    assert lab.emulate("found").status == 9
    lab.link("lost", program, "libone.dylib")
    assert lab.emulate("lost").lines == (
        "loader: /app/lost needs @rpath/libone.dylib, which has no stand-in",
    )
    lab.link("chained", "int main(void) { return 0; }", "-Wl,-fixup_chains")
    assert "which this loader does not read" in lab.emulate("chained").lines[0]


def test_macos_exports_every_listed_import(shop, imports):
    exported = set(
        re.findall(r"[\w$]+", (shop.tree("sysroot-darwin").path / "usr/lib/libSystem.tbd").read_text())
    )
    assert [name for name in imports.first_versions(MAC) if f"_{name}" not in exported] == [BINDER]
    assert BINDER in exported


@pytest.mark.parametrize(
    ("system", "triple"), [(DEVICE, "arm64-apple-ios7.0"), (MAC, "arm64-apple-macos11.0")]
)
def test_the_listed_versions_are_those_of_the_headers(lab, imports, system, triple):
    listed = imports.first_versions(system)
    source = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
    source += "".join(
        f"void f{n}(void) {{ (void)&{name.partition('$')[0]}; }}\n" for n, name in enumerate(listed)
    )
    (lab.folder / "uses.c").write_text(source)
    flags = [
        f"--target={triple}",
        "-fsyntax-only",
        "-ferror-limit=0",
        "-Wunguarded-availability",
        "-fno-caret-diagnostics",
    ]
    said = "\n".join(lab.clang(*flags, "uses.c", check=False).lines)
    assert "unavailable" not in said
    # The compiler and the linker call these by themselves, so no header declares them.
    undeclared = set(re.findall(r"undeclared identifier '(\w+)'", said))
    assert {name for name in undeclared if not name.startswith("_")} == {BINDER}
    later = {name: first for name, first in listed.items() if numbers(first) > numbers(system.first)}
    marked = dict(re.findall(r"'(\w+)' is only available on \w+ ([\d.]+) or newer", said))
    assert marked == {name: first for name, first in later.items() if name not in undeclared}
