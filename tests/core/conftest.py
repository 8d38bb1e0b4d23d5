import pytest

from opkiln.progress import Reporter
from opkiln.settings import Settings
from opkiln.store import fetch
from opkiln.store.cache import Store


@pytest.fixture
def new_store(tmp_path, monkeypatch):
    """Opens stores on one empty cache, as separate processes would."""
    monkeypatch.setattr(fetch, "FIRST_PAUSE", 0.001)
    opened = []

    def open_store(**settings):
        opened.append(Store(Settings(cache=tmp_path / "cache", **settings), Reporter()))
        return opened[-1]

    yield open_store
    for store in opened:
        store.__exit__()
