"""What is refused: a recipe that cannot be built for Apple's systems, and a Mach-O library with one fault."""

import json

import pytest
from apple_lab import BINARY, Lab
from support import REPO

from opkiln.catalogue.project import Catalogue
from opkiln.drivers.table import driver_for
from opkiln.errors import BuildError, InputError
from opkiln.platforms.apple.imports import imports_of
from opkiln.steps.inputs import Account

GOOD = "void* malloc(unsigned long); void* TF_One(void) { return malloc(1); }\n"
NAMED = ("-dynamiclib", f"-Wl,-install_name,@rpath/{BINARY}")


def build_of(project, targets="ios-arm64", more="", release="2.14.1"):
    """Of the first target. `more` is on line 5."""
    model = f"models: {{m: {{path: {REPO / 'models/digits/digits.pb'}}}}}"
    project.write(
        "recipes/app.yaml", f"schema: 1\ntensorflow: {release}\ntargets: [{targets}]\n{model}\n{more}\n"
    )
    return Catalogue(project.root).build("app", targets.split(",")[0])


def verify(lab, library):
    return lab.toolchain.binary.verify(library, ["TF_One"], ["TF_*"])


@pytest.mark.parametrize(
    ("source", "flags", "fault"),
    [
        ("", ["-Wl,-install_name,/usr/lib/one"], f"its install name is /usr/lib/one, not @rpath/{BINARY}"),
        ("", ["-Wl,-platform_version,ios,16.0,17.0"], "it runs from version 16.0, not 13.0"),
        ("int helper(void) { return 1; }", [], "it also exports helper"),
        ("", ["-DTF_One=TF_Two"], "it does not export TF_One"),
        (
            "int kqueue(void); int TF_K(void) { return kqueue(); }",
            [],
            "it imports kqueue, and not from the list",
        ),
        ("int any(void); int TF_A(void) { return any(); }", ["-Wl,-U,_any"], "it imports any, and not from"),
        ("__attribute__((weak)) int TF_W(void) { return 1; }", [], "it has weak definitions"),
        ('void TF_T(void) { __asm__ volatile("mrs x9, cntvct_el0"); }', [], "it reads CNTVCT_EL0"),
        ("int TF_data = 1;", ["-Wl,-segprot,__DATA,rwx,rwx"], "it has a segment that is both written and"),
    ],
)
def test_a_library_with_one_fault_is_refused_for_it(shop, project, source, flags, fault):
    lab = Lab(shop, build_of(project), project.root)
    with pytest.raises(BuildError) as caught:
        verify(lab, lab.link("one", GOOD + source, *NAMED, *flags, more_imports=["kqueue"]))
    assert caught.value.message.startswith(f"one fails verification: {fault}")
    assert ";" not in caught.value.message


def test_a_sound_library_passes_only_for_its_own_platform_and_only_whole(shop, project):
    lab = Lab(shop, build_of(project, "ios-simulator-arm64, ios-arm64"), project.root)
    library = lab.link("one", GOOD, *NAMED)
    checks = verify(lab, library)
    assert checks[0] == "Mach-O for arm64, platform ios-simulator, from version 14.0"
    assert checks[-1] == "its ad hoc signature fits its bytes"
    device = Lab(shop, build_of(project, more="ios: {deployment_target: 14}"), project.root)
    with pytest.raises(BuildError, match=r"verification: it is for platform 7, and not for ios$"):
        verify(device, library)

    whole = library.read_bytes()
    library.write_bytes(whole[:5000] + b"\1" + whole[5001:])
    with pytest.raises(BuildError, match="no signature that fits its bytes"):
        verify(lab, library)
    for damaged in (b"", whole[:40], whole[:-1], b"\x7fELF" + whole[4:]):
        library.write_bytes(damaged)
        with pytest.raises(BuildError, match="one is not a whole Mach-O file"):
            verify(lab, library)


def test_a_table_of_strings_that_llvm_strip_has_misaligned_is_refused(shop, project):
    lab = Lab(shop, build_of(project), project.root)
    assert verify(lab, lab.link("one", GOOD, *NAMED))
    lab.tool("llvm-strip-18", "-x", "one")
    with pytest.raises(BuildError, match=r"verification: a table of its symbols is misaligned$"):
        verify(lab, project.root / "one")


@pytest.mark.parametrize(
    ("target", "said"),
    [("ios-arm64", "1 1 0 0 1"), ("ios-simulator-arm64", "1 1 0 1 0"), ("macos-arm64", "0 0 1 0 0")],
)
def test_code_is_told_which_system_it_is_for(shop, project, target, said):
    names = " ".join(f"TARGET_OS_{name}" for name in ("IPHONE", "IOS", "OSX", "SIMULATOR", "EMBEDDED"))
    project.write("which.c", f"#include <TargetConditionals.h>\n{names}\n")
    lines = Lab(shop, build_of(project, target), project.root).clang("-E", "-P", "-w", "which.c").lines
    assert lines[-1] == said


def test_an_import_that_came_after_the_apps_oldest_ios_is_refused(shop, project):
    source = GOOD.replace("malloc(unsigned long)", "aligned_alloc(unsigned long, unsigned long)")
    source = source.replace("malloc(1)", "aligned_alloc(8, 8)")
    lab = Lab(shop, build_of(project), project.root)
    assert verify(lab, lab.link("one", source, *NAMED))[2].endswith("there from 13.0")
    lab = Lab(shop, build_of(project, more="ios: {deployment_target: 12.4}"), project.root)
    with pytest.raises(BuildError, match=r"it imports aligned_alloc, which came in 13\.0, after 12\.4"):
        verify(lab, lab.link("one", source, *NAMED))


def test_a_project_adds_to_the_list_of_imports(shop, project):
    project.write(
        "toolchains/apple/imports.yaml", "schema: 1\nimports:\n  - {ios: 7, as_in_glibc: [lrand48]}\n"
    )
    lab = Lab(shop, build_of(project), project.root)
    assert verify(
        lab, lab.link("one", GOOD + "long lrand48(void); long TF_R(void) { return lrand48(); }", *NAMED)
    )
    project.write(
        "toolchains/apple/imports.yaml", "schema: 1\nimports:\n  - {ios: 7, as_in_glibc: ['a\"b']}\n"
    )
    with pytest.raises(InputError, match=r"imports\.yaml:3: .* is not the name of a C function"):
        driver_for(build := build_of(project)).steps(build)


def test_the_list_is_read_once_a_command_and_its_reasons_key_the_framework(project):
    def key(code):
        reasons = f"privacy: {{Mine: {{code: {code}, imports: [stat]}}}}"
        project.write("toolchains/apple/imports.yaml", f"schema: 1\nimports: []\n{reasons}\n")
        build = build_of(project)
        assert imports_of(build.catalogue) is imports_of(build.catalogue)
        (framework,) = (step for step in driver_for(build).steps(build) if step.name == "framework")
        return Account(build.catalogue).digest(framework.inputs)

    assert key("one") == key("one") != key("two")


@pytest.mark.parametrize(
    ("targets", "more", "release", "where", "cause"),
    [
        ("ios-arm64", "ios: {deployment_target: 11}", "2.14.1", "recipes/app.yaml:5", "from 12.0 on"),
        (
            "ios-universal",
            "ios: {deployment_target: 150}",
            "2.14.1",
            "recipes/app.yaml:5",
            "version 150 of ios",
        ),
        ("ios-universal", "artifacts: [graphs]", "2.14.1", "recipes/app.yaml:3", "`library` in `artifacts`"),
        ("ios-universal", "", "1.1", "recipes/app.yaml:3", "pin TensorFlow 2.14.1"),
        ("ios-simulator-arm64", "", "1.1", "recipes/app.yaml:3", "no code for the simulator"),
        ("macos-arm64", "", "1.1", "recipes/app.yaml:3", "pin one of: 2.14.1"),
        (
            "ios-universal, ios-arm64, phone",
            "",
            "2.14.1",
            "recipes/app.yaml:3",
            "not both ios-arm64 and phone",
        ),
        ("intel", "", "2.14.1", "targets/intel.yaml:3", 'not on "x86_64"'),
        ("metal", "", "2.14.1", "targets/metal.yaml:4", "runs on OpenCL"),
    ],
)
def test_what_cannot_be_built_is_refused_at_its_line(project, targets, more, release, where, cause):
    project.write("targets/phone.yaml", "schema: 1\nos: ios\nabi: arm64\n")
    project.write("targets/intel.yaml", "schema: 1\nos: macos\nabi: x86_64\n")
    project.write("targets/metal.yaml", "schema: 1\nos: ios\nabi: arm64\nrequires: [gpu-matmul]\n")
    with pytest.raises(InputError) as caught:
        driver_for(build := build_of(project, targets, more, release)).steps(build)
    assert str(caught.value).startswith(f"{where}: ") and cause in str(caught.value)


def test_the_universal_target_brings_the_slices_that_the_recipe_lacks(project):
    project.write("targets/phone.yaml", "schema: 1\nos: ios\nabi: arm64\nos_version: 16\n")
    for targets, names in (("", "ios-arm64"), (", phone, macos-arm64", "phone")):
        build = build_of(project, f"ios-universal{targets}")
        assert [part.target.name for part in driver_for(build).steps(build)[0].builds] == [
            names,
            "ios-simulator-arm64",
        ]


def test_the_recipes_oldest_ios_reaches_the_compiler_the_package_and_the_app(project):
    build = build_of(project, "ios-universal, ios-arm64", "ios: {deployment_target: 16.4}")
    files = driver_for(build).render(build)
    assert '.iOS("16.4")' in files["Package.swift"]
    assert "deployment_target = '16.4'" in files["TensorFlowInference.podspec"]
    assert "IPHONEOS_DEPLOYMENT_TARGET = 16.4;" in files["Demo.xcodeproj/project.pbxproj"]
    project.run("render", "--recipe", "app", "--target", "ios-arm64", "--to", "out")
    assert '"--target=arm64-apple-ios16.4"' in (project.root / "out/toolchain.bzl").read_text()


def test_1_1_still_gets_the_pod_and_2_14_1_the_slim_driver(project):
    rows = json.loads(project.run("list", "--json").stdout)["builds"]
    found = {(row["recipe"], row["target"]): (row["driver"], row["evidence"]) for row in rows}
    assert found["ios-inception", "ios-arm64"] == ("ios", "rendered")
    assert found["classifier", "ios-arm64"] == found["classifier", "macos-arm64"] == ("slim", "ran")
    assert found["classifier", "ios-universal"] == ("universal", "ran")
