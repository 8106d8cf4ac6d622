import pytest
from support.scale import pretend_large


@pytest.fixture
def either_size(seed, monkeypatch):
    """Half of the seeds run as a large table would."""
    if seed % 4 not in (1, 2):
        yield
        return
    taken = pretend_large(monkeypatch)
    yield
    assert taken >= {"bundled profile", "no stored list"}
