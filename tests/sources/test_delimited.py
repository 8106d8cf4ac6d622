import bz2
import csv
import gzip
import io
import lzma
import random
import sys
from datetime import date

import duckdb
import pyarrow as pa
import pytest
from support.reading import load, written

from subdisc_sql.errors import InputError

CLEAN = "city,age,pay,day\nKöln,34,12.5,2024-01-15\nSan José,,-3.25,2023-11-02\nRome,7,1234.5,\n"
TABLE = (
    [("city", "text"), ("age", "integer"), ("pay", "float"), ("day", "date")],
    [
        ("Köln", 34, 12.5, date(2024, 1, 15)),
        ("San José", None, -3.25, date(2023, 11, 2)),
        ("Rome", 7, 1234.5, None),
    ],
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": (CLEAN, ""),
    "bom": ("\ufeff" + CLEAN, ""),
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2), ""),
    "empty lines": ("\n" + CLEAN.replace("\n", "\n\n"), "give it the rows"),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "pipes": (CLEAN.replace(",", "|"), ""),
    "decimal commas": (EUROPEAN, "comma as the decimal mark in 'pay'"),
    "thousands points": (EUROPEAN.replace("1234", "1.234"), "thousands separators in 'pay'"),
    "thousands spaces": (EUROPEAN.replace("1234", "1\u202f234"), "thousands separators"),
    "thousands commas": (CLEAN.replace("1234.5", '"1,234.5"'), "thousands separators"),
    "blank rows": (CLEAN.replace("Rome", " \n,,,\nRome"), "Skipped 2 blank rows"),
    "title": ("Staff, by city\n\n" + CLEAN, "Skipped 2 lines above the header"),
    "padded title": ("Staff;;;\n;;;\n" + EUROPEAN, "Skipped 2 lines above the header"),
    "group names": ("Who,,What,\n" + CLEAN, "Skipped 1 line above the header"),
    "sep line": ("sep=;\n" + EUROPEAN, "'sep='"),
    "spaces": (CLEAN.replace(",", " , "), "Tidied"),
    "spaces before quotes": (CLEAN.replace("12.5", '   "12.5"'), ""),
    "no-break space": (CLEAN.replace("San ", "San\xa0"), "Tidied"),
    "loose accents": (CLEAN.replace("ö", "o\u0308"), "Tidied"),
    "NA": (CLEAN.replace("é,,", "é,NA,"), "Read 'NA' as missing in 'age'"),
    "?": (CLEAN.replace("5,\n", "5,?\n"), "Read '?' as missing in 'day'"),
    "whole floats": (CLEAN.replace("34,", "34.0,"), ""),
    "minus sign": (CLEAN.replace("-3", "−3"), ""),
    "separator ends rows": (CLEAN.replace("\n", ",\n"), "1 column with no name"),
    "separator ends header": (CLEAN.replace("\n", ",\n", 1), "1 column with no name"),
}


@pytest.mark.parametrize(("text", "note"), SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_clean_table_and_reads_again(tmp_path, text, note):
    path = written(tmp_path, text)
    loaded = load(path)
    assert loaded.table == TABLE
    assert note in loaded.notes if note else not loaded.notes
    assert load(path, **loaded.read_options).table == TABLE


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files(tmp_path, suffix, compress):
    packed = compress(CLEAN.encode())
    assert load(written(tmp_path, packed, f"data.csv.{suffix}")).table == TABLE
    with pytest.raises(InputError, match="Cannot read"):
        load(written(tmp_path, packed[:-20], f"cut.csv.{suffix}"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    path = written(tmp_path, CLEAN.encode(encoding))
    assert load(path, encoding=encoding).table == TABLE
    with pytest.raises(InputError, match="--encoding"):
        load(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.csv", '"é",b\n1,x\n'),
        ("data.jsonl", '{"é": 1, "b": "x"}\n'),
        ("data.arff", "@relation r\n@attribute é real\n@attribute b {x}\n@data\n1,x\n"),
    ],
    ids=["csv", "jsonl", "arff"],
)
def test_a_byte_order_mark_is_no_part_of_the_text(tmp_path, encoding, name, text):
    path = written(tmp_path, f"\ufeff{text}".encode(encoding), name)
    assert load(path, encoding=encoding).table == ([("é", "integer"), ("b", "text")], [(1, "x")])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert load("-").table == TABLE


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n ,\n", {}, "is empty"),
        (bytes(range(256)), {}, "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "zero bytes"),
        (b"a,b\n" + b"1,2\n" * 9000 + b"\xe9,3\n", {}, "not UTF-8"),
        ("a,b\n1,2\n\n3\n4,5\n", {}, "Line 4 .* 1 field, but the header on line 1 has 2"),
        ("a,b\nx,y\nv,w,x,y,z\n", {}, "Line 3 .* 5 fields"),
        ("a,b\n" + "1,2\n" * 9000 + "1,2,3\n", {}, "Line 9,002 "),
        ('"a",b\n1,"x\n2,y\n', {}, "Line 2 .* quote"),
        ('a,b\n1,"x\n2,y\n', {"quote": '"'}, "Line 2 .* quote"),
        ("a,b\n1,2\n3," + "x" * 2_000_000, {}, "Line 3 .* longer than 2 MB"),
        (CLEAN, {"quote": "''"}, "--quote"),
        (CLEAN, {"skip_rows": 9}, "empty below --skip-rows"),
        (CLEAN, {"skip_rows": -1}, "--skip-rows"),
        (CLEAN, {"delimiter": "::"}, "--delimiter"),
        (CLEAN, {"decimal": "x"}, "--decimal"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"date_format": "DD/MM"}, "--date-format"),
        (CLEAN, {"file_format": "cvs"}, "Did you mean 'csv'"),
        (CLEAN, {"table": "t"}, "--table is for a database"),
        (CLEAN, {"text": ["citty"]}, "Did you mean 'city'"),
        ("," * 5000 + "a\n", {}, "limit is 5,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_one_line(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message) as caught:
        load(written(tmp_path, content), **options)
    assert "\n" not in str(caught.value)


def test_missing_files_and_folders(tmp_path):
    written(tmp_path, CLEAN)
    with pytest.raises(InputError, match=r"No such file.*Did you mean .*data\.csv"):
        load(tmp_path / "date.csv")
    with pytest.raises(InputError, match="No file matches"):
        load(tmp_path / "*.tsv")
    with pytest.raises(InputError, match="holds no Parquet files"):
        load(tmp_path)


def test_names_are_made_distinct(tmp_path):
    loaded = load(written(tmp_path, ",a,A,A_3,c0,rowid\n0,1,2,3,4,5\n,,,,,\n"))
    assert list(loaded.types) == ["column_1", "a", "A_3_", "A_3", "c0", "rowid"]
    assert loaded.rows == [(0, 1, 2, 3, 4, 5)]
    assert "'column_1', 'A_3_'" in loaded.notes
    assert loaded.row_ids is None


def test_row_numbers_that_the_header_leaves_out_are_a_column(tmp_path):
    loaded = load(written(tmp_path, '"a","b"\n"1","x",5\n"2","y",6\n"3","x",7\n'))
    assert (list(loaded.types), loaded.rows[0]) == (["column_1", "a", "b"], (1, "x", 5))


def test_a_marker_that_stays_a_label_is_pointed_out(tmp_path):
    loaded = load(written(tmp_path, "sex,age\nm,3\nNA,NA\nf,4\n"))
    assert loaded.rows[1] == ("NA", None)
    assert "a label in 'sex'. If it means missing there too, add --null NA" in loaded.notes


def test_a_header_alone_is_a_table_without_rows(tmp_path):
    assert load(written(tmp_path, "a,b")).table == ([("a", "text"), ("b", "text")], [])


def test_september_may_have_four_letters(tmp_path):
    loaded = load(written(tmp_path, "day\n1-Sept-2023\n2-Oct-2023\n"))
    assert loaded.rows == [(date(2023, 9, 1),), (date(2023, 10, 2),)]


def test_suspect_rows_are_kept_with_a_warning(tmp_path):
    assert "taken as the header" in load(written(tmp_path, "5.1,3,x\n4.9,2,y\n")).notes
    totalled = load(written(tmp_path, "a,b\nx,1\ny,2\nTotal,9\n"))
    assert len(totalled.rows) == 3
    assert "One row has 'Total'" in totalled.notes


def test_skip_rows_zero_keeps_a_sparse_header(tmp_path):
    assert load(written(tmp_path, "a,,\nx,y,z\n"), skip_rows=0).rows == [("x", "y", "z")]


def test_a_glob_joins_files_with_one_header(tmp_path):
    written(tmp_path, "a,b\n1,x\n", "1.csv")
    written(tmp_path, "a;b\n2.5;y\n", "2.csv")
    written(tmp_path, 'a;b\r\n3;"z"\r\n\r\n4;w\r\n', "2b.csv")
    written(tmp_path, "a;b\n5;v\n", "2c.csv")
    assert load(tmp_path / "*.csv").rows == [(1, "x"), (2.5, "y"), (3, "z"), (4, "w"), (5, "v")]
    written(tmp_path, "b,a\nz,3\n", "3.csv")
    with pytest.raises(InputError, match="different headers"):
        load(tmp_path / "*.csv")


def test_a_file_name_is_not_a_pattern(tmp_path):
    written(tmp_path, "a,b\n0,0\n", "it's1.csv")
    assert load(written(tmp_path, CLEAN, "it's[1].csv")).table == TABLE


@pytest.mark.parametrize("seed", range(6))
def test_awkward_text_survives(tmp_path, seed):
    draw, alphabet = random.Random(seed), "\"',;|\t\n\\:$%é表 "
    names, *rows = [
        tuple(f"x{''.join(draw.choices(alphabet, k=4))}y{column}" for column in range(3))
        for _ in range(40)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=",;\t"[seed % 3], lineterminator="\n").writerows([names, *rows])
    loaded = load(written(tmp_path, "\n" * (seed % 2) + text.getvalue()))
    assert (tuple(loaded.types), loaded.rows) == (names, rows)
    assert loaded.row_ids == list(range(len(rows)))


@pytest.mark.parametrize(
    ("lines", "options", "cells"),
    [
        (['"12\\" pie, hot",1', "tea,2"], {}, ['12" pie, hot', "tea"]),
        (['"Blue" again,1', "tea,2"], {}, ['"Blue" again', "tea"]),
        (['"Blue,1', "tea,2", '12",3'], {}, ['"Blue', "tea", '12"']),
        (['"C:\\",1', '"a\\b",2'], {}, ["C:\\", "a\\b"]),
        (["'a, b',1", "'it''s',2"], {"quote": "'"}, ["a, b", "it's"]),
    ],
)
def test_quoting_is_found_or_given(tmp_path, lines, options, cells):
    path = written(tmp_path, "\n".join(["item,n", *lines, ""]))
    loaded = load(path, **options)
    assert loaded.values("item") == cells
    assert load(path, **loaded.read_options).table == loaded.table


def test_commas_in_names_and_numbers_are_no_delimiters(tmp_path):
    loaded = load(written(tmp_path, "name;pay\n" + "Lee, Ann;1,5\n" * 50))
    assert loaded.rows == [("Lee, Ann", 1.5)] * 50


def test_a_thousand_columns(tmp_path):
    lines = [",".join(f"{prefix}{at}" for at in range(1000)) for prefix in ("x", "", "-")]
    loaded = load(written(tmp_path, "\n".join(lines)))
    assert loaded.rows == [tuple(range(1000)), tuple(range(0, -1000, -1))]


def test_a_file_is_read_on_the_callers_connection_and_leaves_nothing(tmp_path):
    with duckdb.connect() as connection:
        assert load(str(written(tmp_path, CLEAN)), connection=connection).table == TABLE
        assert connection.execute("SHOW ALL TABLES").fetchall() == []


def test_a_public_file_reads_as_pandas_reads_it(data_folder):
    import pandas as pd

    path = data_folder / "real" / "titanic.csv"
    loaded = load(path)
    for column, series in pd.read_csv(path).items():
        tidy = [value.strip() if isinstance(value, str) else value for value in series]
        assert loaded.values(column) == [None if pd.isna(value) else value for value in tidy]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("inner", ["\n", "\r\n", "\r"])
def test_line_ends_inside_quotes_are_one_newline_whatever_ends_the_rows(tmp_path, end, inner):
    text = f'"unit{inner}price",note{end}1,"a{inner}b"{end}2,c{end}'
    expected = [("unit\nprice", "integer"), ("note", "text")], [(1, "a\nb"), (2, "c")]
    assert load(written(tmp_path, text)).table == expected


@pytest.mark.parametrize(("above", "end"), [("", "\n"), ("A title\n\n", "\r\n")])
def test_spaces_round_quotes_are_padding_on_any_line(tmp_path, above, end):
    text = above + "a,b\n" + "1,x\n" * 300 + '2,   "y, z"  \n  "3" ,"w,  ""v"""\n'
    assert load(written(tmp_path, text.replace("\n", end))).rows[-2:] == [
        (2, "y, z"),
        (3, 'w,  "v"'),
    ]
