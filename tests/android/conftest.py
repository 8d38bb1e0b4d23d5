import pytest
import stand_in_ndk


@pytest.fixture(autouse=True)
def _no_ndk_of_this_machine(monkeypatch):
    monkeypatch.delenv("ANDROID_NDK_HOME", raising=False)
    monkeypatch.delenv("OPKILN_ACCEPT_LICENSES", raising=False)


@pytest.fixture(scope="session")
def ndk(shop, tmp_path_factory):
    return stand_in_ndk.make(tmp_path_factory.mktemp("my ndk"), shop)
