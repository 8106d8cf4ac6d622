import pytest
from support.scale import pretend_large


@pytest.fixture
def either_size(seed, monkeypatch):
    """Half of the seeds run as a large table would."""
    if seed % 4 in (1, 2):
        pretend_large(monkeypatch)
