import pytest
import stand_in_ndk
from android_builds import classifier_project, picture_reader, tiny_library_step

from opkiln.drivers.slim import driver as slim
from opkiln.pipeline.build import run_builds
from opkiln.workshop import Workshop


@pytest.fixture(autouse=True)
def _no_ndk_of_this_machine(monkeypatch):
    monkeypatch.delenv("ANDROID_NDK_HOME", raising=False)
    monkeypatch.delenv("OPKILN_ACCEPT_LICENSES", raising=False)


@pytest.fixture(scope="session")
def ndk(shop, tmp_path_factory):
    return stand_in_ndk.make(tmp_path_factory.mktemp("my ndk"), shop)


@pytest.fixture(scope="session")
def build_app(ndk, tmp_path_factory):
    """Builds the classifier for some targets around a tiny library. Returns dist/<recipe>."""

    def run(*targets, more="artifacts: [library, graphs, demo, packed]"):
        project = classifier_project(tmp_path_factory.mktemp("app"), targets, more)
        with pytest.MonkeyPatch.context() as patch, Workshop.open(project.root) as shop:
            patch.setenv("ANDROID_NDK_HOME", str(ndk))
            patch.setattr(slim, "library_step", tiny_library_step)
            for built in run_builds(shop.catalogue.builds(), shop):
                if built.error:
                    raise built.error
        return project.root / "dist/app"

    return run


@pytest.fixture(scope="session")
def dist(build_app):
    return build_app("android-universal", "android-armeabi-v7a", "android-arm64-v8a")


@pytest.fixture(scope="session")
def read_picture(shop, tmp_path_factory):
    return picture_reader(shop, tmp_path_factory.mktemp("pictures"))
