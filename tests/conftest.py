import os
from pathlib import Path

import pytest

# Workers share the cores, where idle BLAS threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data_folder():
    """The public data sets, which are not part of the repository."""
    folder = os.environ.get("SUBDISC_DATA")
    if not folder:
        pytest.skip("set SUBDISC_DATA to the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture
def without_the_chart_library(monkeypatch):
    """Bundling it takes seconds, and only a browser runs it."""
    monkeypatch.setattr("subdisc_sql.report.html._vega", lambda: "")
