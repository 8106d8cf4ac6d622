import duckdb
import pytest
from support import oracle

import subdisc_sql as sd


def test_predictions_never_replace_a_table_behind_the_source_view():
    with duckdb.connect() as connection:
        connection.from_df(oracle.random_table(0, rows=100)).create("base")
        connection.execute("CREATE VIEW half AS SELECT * FROM base LIMIT 50")
        result = sd.mine("half", connection=connection, raw=True, depth=1)
        with pytest.raises(sd.InputError, match="not marked"):
            result.predict("half", connection=connection, into="base", replace=True)
        for _ in range(2):
            result.predict("half", connection=connection, into="scores", replace=True)
        assert connection.execute("SELECT count(*) FROM base").fetchall() == [(100,)]


def test_a_password_in_a_query_is_not_stored():
    with duckdb.connect() as connection:
        query = "SELECT 'host=h password=hunter2' AS link, range % 2 AS y FROM range(9)"
        sd.mine(connection, query=query).save(connection)
        assert "hunter2" not in str(connection.execute("FROM subdisc.runs").fetchall())
