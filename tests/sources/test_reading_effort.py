"""What opening a file costs, in statements and in imports."""

import logging
import subprocess
import sys

import pandas as pd
import pytest

from subdisc_sql.sources.opening import open_source

MODULES_AFTER_OPENING = """
import sys
from subdisc_sql.sources.opening import open_source
with open_source(sys.argv[1], {}):
    print(*sys.modules)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("effort")
    kinds = {"number": [1.5, 2.0], "label": ["a", "b"], "day": ["2024-01-02", "2024-03-04"]}
    frame = pd.DataFrame({f"{name}{at}": kinds[name] for name in kinds for at in range(20)})
    frame.to_csv(folder / "rows.csv", index=False)
    frame.to_parquet(folder / "rows.parquet")
    return folder


@pytest.mark.parametrize(
    ("name", "uses_of_the_file"),
    [("rows.csv", ["WITH", "CREATE"]), ("rows.parquet", ["DESCRIBE"])],
)
def test_csv_is_read_twice_and_parquet_is_only_described(folder, caplog, name, uses_of_the_file):
    caplog.set_level(logging.DEBUG, "subdisc_sql.statements")
    with open_source(folder / name, {}):
        assert [each.split()[0] for each in caplog.messages if name in each] == uses_of_the_file
        assert len(caplog.messages) <= len(uses_of_the_file) + 3


@pytest.mark.parametrize(
    ("name", "unused_readers"),
    [
        ("rows.csv", {"parquet", "frames"}),
        ("rows.parquet", {"cells", "column_types", "delimited", "loading"}),
    ],
)
def test_a_format_imports_only_its_own_reader(folder, name, unused_readers):
    command = [sys.executable, "-c", MODULES_AFTER_OPENING, folder / name]
    modules = set(subprocess.check_output(command, text=True).split())
    assert not modules & {"pandas", "pyarrow", "arff", "python_calamine"}
    assert not modules & {f"subdisc_sql.sources.readers.{each}" for each in unused_readers}


def test_the_sql_for_amounts_of_money_grows_with_the_columns(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "subdisc_sql.statements")

    def statements(width):
        pd.DataFrame({f"c{at}": ["$1,200", "$7"] for at in range(width)}).to_csv(path, index=False)
        caplog.clear()
        with open_source(path, {}) as relation:
            assert all(each.kind.is_number for each in relation.columns)
        return len(caplog.messages), sum(map(len, caplog.messages))

    path = tmp_path / "money.csv"
    (few, short), (many, long) = statements(50), statements(200)
    assert few == many
    assert long < 4 * short
