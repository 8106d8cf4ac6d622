"""JSON as APIs write it: records inside a wrapper, and typed values inside records."""

import json
from datetime import date

import duckdb
import pytest
from support.reading import load, written

import subdisc_sql as sd
from subdisc_sql.columns import Kind
from subdisc_sql.sources.readers.structures import MAX_DEPTH

RECORDS = [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
ROWS = [(1, "x"), (2, "y")]


def lines(folder, records):
    return written(folder, "".join(json.dumps(each) + "\n" for each in records), "a.jsonl")


@pytest.mark.parametrize(
    "document",
    [
        {"object": "list", "has_more": False, "data": RECORDS},
        {"errors": [], "tags": ["t"], "result": {"page": {"n": 1}, "a/b": {"0": RECORDS}}},
        {"schema": {"fields": [{"name": "a"}, {"name": "b"}]}, "data": RECORDS},
    ],
)
def test_the_outermost_array_of_objects_is_the_table(tmp_path, document):
    for number, indent in enumerate([None, 2]):
        path = written(tmp_path, json.dumps(document, indent=indent), f"page{number}.json")
        assert load(path).rows == load(path, {"a": Kind.INTEGER}).rows == ROWS
    assert load(tmp_path / "page*.json").rows == ROWS * 2


def test_one_of_two_arrays_must_be_chosen(tmp_path):
    path = lines(tmp_path, [{"data": RECORDS, "included": [{"c": 1}]}])
    with pytest.raises(sd.InputError, match=r"'data', 'included'\. Choose one with --table"):
        load(path)
    assert load(path, table="data").rows == ROWS


def test_records_that_hold_arrays_are_no_wrappers(tmp_path):
    order = {"total": 5, "lines": RECORDS}
    assert load(lines(tmp_path, [order]), {"total": Kind.INTEGER}).values("total") == [5]
    assert load(lines(tmp_path, [order] * 2)).values("total") == [5, 5]
    assert load(lines(tmp_path, [order] * 2), table="lines").rows == ROWS * 2


def test_a_nested_value_in_quotes_has_the_type_that_it_would_have_at_the_top(tmp_path):
    first = {"total": "6.55", "zip": "007", "n": 1, "at": {"day": "2024-01-02"}, "size": "5"}
    second = {"total": "", "zip": "8", "n": "2", "at": {"day": "n/a"}, "size": "XL"}
    assert load(lines(tmp_path, [{"order": first}, {"order": second}])).values("order") == [
        {"total": 6.55, "zip": "007", "n": 1, "at": {"day": date(2024, 1, 2)}, "size": "5"},
        {"total": None, "zip": "8", "n": 2, "at": {"day": None}, "size": "XL"},
    ]
    as_a_run_knew_it = load(lines(tmp_path, [{"order": first}] * 2), known={"order.size": {"XL"}})
    assert as_a_run_knew_it.values("order")[0]["size"] == "5"


def test_a_rule_on_a_nested_number_holds_on_the_file(tmp_path):
    path = lines(tmp_path, ({"order": {"total": f"{x}.50"}, "hit": x >= 70} for x in range(100)))
    [rule] = sd.mine(path, target="hit", target_class=True, method="top-k", top=1).rules
    counted = duckdb.connect().sql(f"SELECT count(*) FROM '{path}' WHERE {rule.predicate}")
    assert counted.fetchall() == [(rule.size,)] == [(30,)]


@pytest.mark.parametrize(("start", "end"), [('{"k]":', "}"), ("[", "]")])
def test_json_past_the_limit_of_depth_is_refused(tmp_path, start, end):
    def nested(depth):
        line = f'{{"y": 1, "x": {start * depth}"{"[" * 99}"{end * depth}}}\n'
        return written(tmp_path, line * 2, "a.jsonl")

    assert load(nested(MAX_DEPTH)).types["x"] == "other"
    for depth in (MAX_DEPTH + 1, 50_000):
        with pytest.raises(sd.InputError, match=f"'x' is nested more than {MAX_DEPTH} levels"):
            load(nested(depth))
    assert load(nested(500), text="x").types["x"] == "text"
