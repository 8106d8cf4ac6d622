import json
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from support.reading import load, written

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.readers import loading


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_one_parquet_file_numbers_its_rows_unless_a_column_has_the_name(tmp_path):
    loaded = load(parquet(tmp_path / "k=1" / "a[1]", x=["007", "b"]))
    assert (loaded.rows, loaded.row_ids) == ([("007",), ("b",)], [0, 1])
    assert load(parquet(tmp_path / "b.parquet", File_Row_Number=[7, 7])).row_ids is None


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet", "**/*.parquet", "zip=*"])
def test_partitions_become_columns_with_labels_as_typed(tmp_path, pattern):
    root = tmp_path / "outer=1" / "table"
    parquet(root / "zip=007" / "year=2024" / "0.parquet", x=[1])
    parquet(root / "zip=8" / "year=__HIVE_DEFAULT_PARTITION__" / "0.parquet", x=[2])
    written(root, "", "_SUCCESS")
    loaded = load(root / pattern)
    assert set(loaded.types) == {"x", "zip", "year"}
    assert (loaded.values("zip"), loaded.values("year")) == (["007", "8"], [2024, None])
    assert loaded.row_ids is None


def test_parquet_files_join_by_name_and_widen(tmp_path):
    parquet(tmp_path / "1.parquet", x=[1], y=["a"], z=[None])
    parquet(tmp_path / "2.parquet", y=["b"], x=[1.5], z=["c"], extra=[True])
    loaded = load(tmp_path)
    assert loaded.rows == [(1, "a", None, None), (1.5, "b", "c", True)]
    assert "Some files lack 'extra'" in loaded.notes


def test_parquet_files_that_swap_two_types_are_not_taken_for_alike(tmp_path):
    parquet(tmp_path / "1.parquet", x=[1], y=["1"])
    parquet(tmp_path / "2.parquet", x=["007"], y=[1])
    with pytest.raises(InputError, match=r"'x' is BIGINT in .*1\.parquet but VARCHAR in"):
        load(tmp_path)


def test_a_folder_that_is_not_one_plain_table_is_refused(tmp_path):
    parquet(tmp_path / "k=1" / "0.parquet", x=[1])
    parquet(tmp_path / "0.parquet", x=[1])
    with pytest.raises(InputError, match="partitioned differently"):
        load(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        load(tmp_path / "*" / "*.parquet")


def test_parquet_is_converted_to_what_a_run_expects(tmp_path):
    path = parquet(tmp_path / "a.parquet", code=[12.0, None], day=["2024-01-02", None], x=["a", ""])
    loaded = load(path, {"code": Kind.TEXT, "day": Kind.DATE})
    assert loaded.rows == [("12", datetime(2024, 1, 2), "a"), (None, None, "")]
    with pytest.raises(InputError, match="'x' held float values"):
        load(path, {"x": Kind.FLOAT})


def test_an_option_of_no_use_is_noted(tmp_path):
    assert "Ignored --sheet" in load(parquet(tmp_path / "a.parquet", x=[1]), sheet="a").notes


def test_json_lines(tmp_path):
    text = (
        '{"id": 123456789012345678901234, "a/b": "007", "ok": true, "tags": [1], "x": 1}\n\n'
        '{"x": 2.5, "id": 1, "a/b": "yes", "ok": null, "tags": {}}\n'
    )
    loaded = load(written(tmp_path, "\ufeff" + text, "data.jsonl"))
    assert loaded.values("id") == [123456789012345678901234, 1]
    assert loaded.values("a/b") == ["007", "yes"]
    assert loaded.values("ok") == [True, None]
    assert loaded.values("x") == [1, 2.5]
    assert loaded.types["tags"] == "other"


def test_a_decimal_comma_does_not_turn_a_formats_own_fractions_into_thousands(tmp_path):
    lines = '{"a": 1.234, "b": "1.234"}\n'
    arff = "@relation r\n@attribute a real\n@attribute b real\n@data\n1.234,'1,5'\n"
    assert load(written(tmp_path, lines, "data.jsonl"), decimal=",").rows == [(1.234, 1234)]
    assert load(written(tmp_path, arff, "data.arff"), decimal=",").rows == [(1.234, 1.5)]


def _as_workbook(folder, rows):
    return workbook(folder, only=[["a", "b"], *rows])


def _as_json(folder, rows):
    return written(folder, json.dumps([{"a": a, "b": b} for a, b in rows]), "data.json")


@pytest.mark.parametrize("write", [_as_workbook, _as_json])
@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(
    ("text", "number"), [("1,5", 1.5), ("2.345,5", 2345.5), ("1.234.567", 1234567)]
)
def test_stored_numbers_keep_their_value_among_decimal_commas(
    tmp_path, write, decimal, text, number
):
    path = write(tmp_path, [[1.234, 5.678], [text, 9], ["1.234", 1]])
    assert load(path, decimal=decimal).rows == [(1.234, 5.678), (number, 9), (1234, 1)]


def test_an_arff_number_keeps_its_value_among_decimal_commas(tmp_path):
    text = "@relation r\n@attribute a real\n@attribute b {x.y}\n@data\n1.234,x.y\n'1,5',?\n?,x.y\n"
    loaded = load(written(tmp_path, text, "data.arff"))
    assert loaded.rows == [(1.234, "x.y"), (1.5, None), (None, "x.y")]


def test_a_late_json_key_is_found_and_the_last_key_stays_last(tmp_path):
    text = '{"a": 1, "y": "n"}\n' * 30_000 + '{"a": 2, "late": "5", "y": "n"}\n'
    loaded = load(written(tmp_path, text, "data.ndjson"))
    assert list(loaded.types) == ["a", "late", "y"]
    assert loaded.rows[-1] == (2, 5, "n")
    assert "stored as text" in loaded.notes


def test_a_workbook_with_a_title(tmp_path):
    rows = [
        ["Staff"],
        [],
        ["zip", "age", "pay", "ok", "day"],
        ["007", 34, 1.234, True, date(2024, 1, 2)],
        [],
        [12, "NA", 5, False, None],
    ]
    path = workbook(tmp_path, staff=rows)
    loaded = load(path)
    assert loaded.rows == [("007", 34, 1.234, True, date(2024, 1, 2)), ("12", None, 5, False, None)]
    assert loaded.read_options.keys() == {"sheet", "skip_rows", "notations"}
    assert (loaded.read_options["sheet"], loaded.read_options["skip_rows"]) == ("staff", 2)
    assert load(path, decimal=",").table == loaded.table


def test_a_page_of_notes_is_no_second_table(tmp_path):
    path = workbook(tmp_path, about=[["Read me"], ["May"]], rows=[["a", "b"], [1, 2]], no=[])
    assert load(path).rows == [(1, 2)]


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    path = workbook(tmp_path, first=[["a"], [1]], second=[["a"], [2]])
    with pytest.raises(InputError, match=r"'first', 'second'.*--sheet"):
        load(path)
    with pytest.raises(InputError, match="Did you mean 'second'"):
        load(path, sheet="secnd")
    assert load(path, sheet="second").rows == load(path, sheet="3").rows == [(2,)]


def test_arff_keeps_nominal_values_as_text_and_numbers_exact(tmp_path):
    text = """% comment
@RELATION r
@ATTRIBUTE 'the code' {1, 2}
@attribute\tn\tINTEGER
@attribute big numeric
@attribute day date "yyyy-MM-dd"
@data
1,1.5,9007199254740993,2024-01-02
?,?,1,?
"""
    loaded = load(written(tmp_path, text, "data.arff"))
    assert list(loaded.types) == ["the code", "n", "big", "day"]
    assert loaded.rows == [("1", 1.5, 9007199254740993, date(2024, 1, 2)), (None, None, 1, None)]


def test_sparse_arff(tmp_path):
    text = "@relation r\n@attribute x real\n@attribute y {no,yes}\n@data\n{0 2}\n{1 yes}\n"
    assert load(written(tmp_path, text, "data.arff")).rows == [(2, "no"), (0, "yes")]


def test_public_arff_equals_its_csv(data_folder):
    loaded = load(data_folder / "arff" / "credit.g.arff")
    assert loaded.table == load(data_folder / "uci" / "german.csv").table
    labor = load(data_folder / "arff" / "labor.arff")
    assert (len(labor.rows), sum(row.count(None) for row in labor.rows)) == (57, 326)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", "a,b\n1,2\n" * 9, "cannot be read as Parquet"),
        ("a.parquet", "", "cannot be read as Parquet"),
        ("a.xlsx", "a,b\n", "not a workbook"),
        ("a.zip", "a,b\n", "as a zip archive"),
        ("a.sav", "a,b\n", "cannot be read as .sav"),
        ("a.feather", "a,b\n", "cannot be read as Feather"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', r"a\.jsonl is not valid JSON"),
        ("a.jsonl", '{"a": 1}\n5\n', "one JSON object for each row"),
        ("a.json", '{"a": {"0": 1, "1": 2}}', "not one for the whole table"),
        ("a.jsonl", "", "is empty"),
        ("a.arff", "@relation r\n@attribute x {a}\n@data\n5%\n", "not valid ARFF.*line 4"),
    ],
)
def test_a_broken_file_gets_one_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        load(written(tmp_path, content, name))
    assert "\n" not in str(caught.value)


def test_a_sheet_as_an_office_lays_it_out(tmp_path):
    rows = [[None, f"shop {n}", n, time(n, 15), timedelta(minutes=n)] for n in range(14)]
    rows[0][0], rows[9][0], rows[1][1] = "Lyon", "Nice", "two\r\nlines"
    top = [
        ["Table 3: Shops"],
        ["site", "shop", "Sales", "Times"],
        [None, None, "€", "open", "wait"],
    ]
    book = openpyxl.Workbook()
    for row in [*top, *rows, ["Total", None, 91], [], ["Source: our own count"]]:
        book.active.append(row)
    for cells in ("A1:E1", "A2:A3", "D2:E2", "A4:A12", "A13:A17", "A20:E20"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "shops.xlsx")
    loaded = load(tmp_path / "shops.xlsx")
    assert list(loaded.types) == ["site", "shop", "Sales", "Times open", "Times wait"]
    assert loaded.values("site") == ["Lyon"] * 9 + ["Nice"] * 5
    assert loaded.rows[1] == ("Lyon", "two\nlines", 1, time(1, 15), timedelta(minutes=1))
    assert len(loaded.notes.splitlines()) == 7


def test_an_opendocument_sheet_is_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "shops.ods") as book:
        pd.DataFrame().to_excel(book, sheet_name="blank")
        pd.DataFrame({"site": ["Lyon", "Nice"], "sales": [3, 4.5]}).to_excel(book, index=False)
    assert load(tmp_path / "shops.ods").rows == [("Lyon", 3), ("Nice", 4.5)]


def test_an_old_excel_sheet_is_read_with_its_merged_cells(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("shops")
    sheet.write(0, 0, "site")
    sheet.write_merge(1, 2, 0, 0, "Lyon")
    for row, value in enumerate(["sales", 3, 4.5]):
        sheet.write(row, 1, value)
    book.save(tmp_path / "shops.xls")
    assert load(tmp_path / "shops.xls").rows == [("Lyon", 3), ("Lyon", 4.5)]


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_feather_with_wide_decimals(tmp_path, writer):
    wide = [pa.array([Decimal(n)], pa.decimal256(50, 2)) for n in ("1.25", "1e45")]
    table = pa.table(wide, names=["small", "vast"])
    with writer(tmp_path / "a.arrow", table.schema) as file:
        file.write(table)
    loaded = load(tmp_path / "a.arrow")
    assert loaded.rows == [(Decimal("1.25"), pytest.approx(1e45))]
    assert "'vast' as floats" in loaded.notes


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquet_durations_have_their_unit_unless_a_run_knew_numbers(tmp_path, unit):
    wait = pa.array([timedelta(hours=6)], pa.duration(unit))
    path = parquet(tmp_path / "a.parquet", n=[5], é=wait)
    assert load(path).rows == [(5, timedelta(hours=6))]
    assert load(path, tidy=True).notes.startswith("Read the integers in 'é' as the durations")
    assert "Ignored" not in load(path, tidy=True).notes
    assert load(path, {"é": Kind.INTEGER}).values("é") == wait.cast("int64").to_pylist()


def test_names_that_differ_in_case_are_noted(tmp_path):
    assert "'age_1'" in load(parquet(tmp_path / "a.parquet", Age=[1], age=[2])).notes
    assert not load(parquet(tmp_path / "b.parquet", age=[1], age_1=[2])).notes
    query = 'SELECT 1 AS "Age", 2 AS age'
    assert "'age_1'" in load(tmp_path / "b.parquet", query=query).notes
    with duckdb.connect() as connection:
        assert "'age_1'" in load(None, connection=connection, query=query).notes


def test_a_zip_holds_one_table_or_names_it(tmp_path):
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("README.txt", "__MACOSX/._a.csv", "data/a.csv"):
            archive.writestr(name, "x,y\n1,a\n")
    assert load(path).rows == [(1, "a")]
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(parquet(tmp_path / "b.parquet", x=[2]), "b.parquet")
    with pytest.raises(InputError, match=r"holds 'data/a\.csv', 'b\.parquet'\. Name the table"):
        load(path)
    assert load(path / "b.parquet").rows == [(2,)]


def test_arff_as_weka_accepts_it(tmp_path):
    text = """@relation 'a b' % what
@attribute zone{north 'far south', "50%"} % where
@ATTRIBUTE\t"it's" REAL [0, 9]
@attribute day DATE "dd/MM/yyyy 'at' HH:mm"
@attribute hit {yes,no}
@DATA % rows
north\t1.5 '01/02/2024 at 10:30'   yes % first
'far south' , ?, ?, no%second
{0 "50%", 2 ?}, {3}
"""
    loaded = load(written(tmp_path, text, "data.arff"))
    assert list(loaded.types) == ["instance_weight", "zone", "it's", "day", "hit"]
    assert loaded.rows == [
        (1, "north", 1.5, datetime(2024, 2, 1, 10, 30), "yes"),
        (1, "far south", None, None, "no"),
        (3, "50%", 0, None, "yes"),
    ]


def test_json_lists_and_objects_get_their_types(tmp_path):
    text = '{"tags": ["a"], "at": {"x": 1}}\n{"tags": [], "at": {"y": "b", "x": 2.5}}\n'
    loaded = load(written(tmp_path, text, "data.jsonl"))
    assert loaded.rows == [(["a"], {"x": 1, "y": None}), ([], {"x": 2.5, "y": "b"})]


def test_a_parquet_file_that_is_replaced_during_a_run_stops_it(tmp_path):
    path = parquet(tmp_path / "a.parquet", x=[1])
    with pytest.raises(InputError, match="changed while"), open_source(path, {}):
        parquet(tmp_path / "new.parquet", x=[2]).replace(path)


def test_a_csv_file_may_change_once_it_is_loaded_but_not_before(tmp_path, monkeypatch):
    path = written(tmp_path, "x\n1\n")
    with open_source(path, {}):
        written(tmp_path, "x\n22\n")
    monkeypatch.setattr(loading, "choose_types", lambda *_: written(tmp_path, "x\n3\n") and {})
    with pytest.raises(InputError, match="changed while"):
        load(path)
