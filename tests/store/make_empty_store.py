"""Write the file that every new store starts as. Run this after changing sql/schema.sql."""

import gzip
import tempfile
from pathlib import Path

import duckdb

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.store.files import EMPTY_STORE
from subdisc_sql.store.schema import create_tables

# Every DuckDB from 1.2 on can open the file, and a small store takes kilobytes, not megabytes.
FILE_FORMAT = {"storage_compatibility_version": "v1.2.0", "default_block_size": 16_384}

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "rules.duckdb")
    with duckdb.connect(path, config=FILE_FORMAT) as connection, DuckDBEngine(connection) as engine:
        create_tables(engine)
    EMPTY_STORE.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
