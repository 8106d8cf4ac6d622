import gc
import os
from pathlib import Path

import duckdb
import pytest

# Workers share the cores, where idle BLAS threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# As in the command: imports and SQL trees make many small objects, which need no frequent scan.
gc.set_threshold(100_000)
CONNECT = duckdb.connect


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def shared_database():
    """Give a module's runs each a connection to one in-memory database, with one thread.

    Starting a database and its threads takes a fifth of a small run. Scratch tables belong to
    their connection. A run that names more `threads` or a `memory_limit` gets its own database.
    """
    shared = []

    def connect(database=":memory:", *, config=None, **options):
        config = config or {}
        is_for_a_run = database == ":memory:" and "temp_directory" in config
        if not is_for_a_run or config.get("threads", 1) > 1 or "memory_limit" in config:
            return CONNECT(database, config=config, **options)
        if not shared:
            shared.append(CONNECT(config={**config, "threads": 1, "temp_directory": ""}))
        return shared[0].cursor()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duckdb, "connect", connect)
        yield
    for database in shared:
        database.close()


@pytest.fixture
def own_databases(monkeypatch):
    """Let each run open its database as it does for a user, with every core."""
    monkeypatch.setattr(duckdb, "connect", CONNECT)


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
