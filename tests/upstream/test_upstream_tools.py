"""The tools that are really there are checked before anything is compiled."""

import pytest
import yaml
from support import REPO

from opkiln.bazel.invocation import bazel_job
from opkiln.catalogue.project import Catalogue
from opkiln.containers.jobs import Job, Mount
from opkiln.containers.locks import request_digest, require_lock
from opkiln.drivers.upstream.driver import DRIVER
from opkiln.drivers.upstream.plan import plan_of
from opkiln.drivers.upstream.tools import check_tools, invocation
from opkiln.errors import InputError, MachineError
from opkiln.workshop import Workshop


@pytest.fixture
def install_ndk(project, monkeypatch):
    def install(revision, level=14):
        project.write("android-ndk-r12b/source.properties", f"Pkg.Revision = {revision}\n")
        project.write(f"android-ndk-r12b/platforms/android-{level}/README", "")
        monkeypatch.setenv("ANDROID_NDK_HOME", str(project.root / "android-ndk-r12b"))

    return install


def app(project, upstream="{}"):
    text = f"schema: 1\ntensorflow: rstensorflow\ntargets: [android-armeabi-v7a]\nupstream: {upstream}\n"
    project.write("recipes/app.yaml", text)
    return Catalogue(project.root).build("app", "android-armeabi-v7a")


def checked(project, build):
    with Workshop.open(project.root) as shop:
        return check_tools(plan_of(build), shop)


@pytest.mark.report(8)
def test_the_installed_ndk_counts_whatever_its_folder_is_called(project, install_ndk):
    install_ndk("16.1.4479499")
    with pytest.raises(InputError, match=r"this is NDK r16b .* Bazel 0.4.3 needs NDK r11 to r12"):
        checked(project, app(project))


def test_an_ndk_without_the_api_level_is_refused(project, install_ndk):
    install_ndk("12.1.2977051", level=21)
    with pytest.raises(InputError, match=r"(?s)NDK r12b has no API level 14.*android-21"):
        checked(project, app(project))


@pytest.mark.report(12)
def test_a_container_whose_python_is_3_is_refused(project, install_ndk):
    install_ndk("12.1.2977051")
    with pytest.raises(InputError, match=r"has `python` 3.6, and this build needs `python` 2.7"):
        checked(project, app(project, "{container: tf-1.1.0}"))


def test_another_tool_needs_its_container(project):
    with pytest.raises(InputError, match=r'app.yaml:4: there is no container "bazel-0.4.2"'):
        DRIVER.steps(app(project, "{bazel: 0.4.2}"))


def test_preflight_names_the_licence_and_then_the_unpinned_branch(project, monkeypatch):
    monkeypatch.delenv("ANDROID_NDK_HOME", raising=False)
    for accepted, error, cause in (("", MachineError, "licence"), ("android-sdk", InputError, "not pinned")):
        monkeypatch.setenv("OPKILN_ACCEPT_LICENSES", accepted)
        with Workshop.open(project.root) as shop, pytest.raises(error, match=cause):
            DRIVER.preflight(app(project), shop)
            DRIVER.require_lock(app(project))


@pytest.mark.full
@pytest.mark.report(12)
def test_the_2017_container_has_python_2_jdk_8_and_a_compiler(project, install_ndk):
    """All of it but Bazel itself, which comes from GitHub."""
    install_ndk("12.1.2977051")
    described = yaml.safe_load((REPO / "containers/bazel-0.4.3.yaml").read_text())
    del described["archives"]
    project.write("containers/era.yaml", yaml.safe_dump(described))
    lock = require_lock(Catalogue(REPO), "bazel-0.4.3")
    rest = tuple(package for package in lock.packages if package.ecosystem != "archive")
    request = request_digest(Catalogue(project.root).container("era"))
    project.write(
        "containers/era.lock", lock.model_copy(update={"request": request, "packages": rest}).text()
    )

    # Python and the JDK are checked first, and pass.
    with pytest.raises(InputError, match="has no Bazel"):
        checked(project, app(project, "{container: era}"))
    script = """
        python -c 'import zipfile; print "old"'
        echo 'int main() {}' | g++ -xc++ - && ./a.out
        echo 'class A {}' >A.java && javac A.java && which awk cc zip
    """
    with Workshop.open(project.root) as shop:
        assert shop.run(Job("era", ["sh", "-ec", script])).lines[0] == "old"


def test_bazel_0_4_3_is_started_only_with_flags_of_its_day(project, install_ndk, monkeypatch):
    install_ndk("12.1.2977051")
    plan = plan_of(app(project))
    with Workshop.open(project.root) as shop:
        monkeypatch.setattr(shop, "mount", lambda _, target: Mount(project.root, target))  # Google's SDK.
        job = bazel_job(shop, invocation(plan, shop, project.root, project.root, ()), project.root, 2)
    assert [word.split("=")[0] for word in job.argv] == [
        *("bazel", "--batch", "--output_user_root", "--output_base", "build", "--curses", "--color"),
        *("--progress_report_interval", "--symlink_prefix", "--jobs", "--experimental_repository_cache"),
    ]
