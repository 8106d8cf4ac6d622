"""Rows go back out as they came in, files are typed together, and printed SQL holds on the file."""

import csv
import io
import random

import duckdb
import pytest
from support.reading import load, written

import subdisc_sql as sd
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.opening import open_together

AWKWARD = [
    *("Total", "Total Recall", "All inclusive", "Subtotal", "Average", "Notes", "Note: call back"),
    *("Source: web", "TBD", "Pending", "#1 fan", "# of items", "* star", "(c) 2020", "name", "kg"),
    *('12" pizza', '"Blue" again', "'quoted'", "it's", "a, b", "a;b", "a|b", "back\\slash", "C:\\"),
    *("two\nlines", "5km", "2-", "12E", "1E2", "20-10-53", "192.168.100.101", "007", "1,2", ">90"),
    *("Ann Lee", "Köln", "表", "The end.", "Figures are provisional"),
]


def csv_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def clean_table(draw):
    """Names and rows. Every row has two cells or more, and the outer rows often have gaps."""

    def labels():
        pool = [*draw.sample(AWKWARD, draw.choice([2, 5, 30])), "plain", "other"]
        return lambda: draw.choice([*pool, *pool, "plain"])

    makers = {"title": labels(), "count": lambda: draw.randrange(1, 2000)}
    extra = {"remark": labels(), "score": lambda: draw.randrange(1, 400) / 4, "kind": labels()}
    makers |= draw.sample(sorted(extra.items()), draw.randrange(4))
    names = draw.sample(sorted(makers), len(makers))
    rows = [[makers[name]() for name in names] for _ in range(draw.choice([12, 40, 450]))]
    for row in (rows[0], rows[-1], draw.choice(rows)):
        row[names.index("title")] = draw.choice(AWKWARD)
        others = [at for at, name in enumerate(names) if name != "title"]
        for at in draw.sample(others, draw.randrange(len(others))):
            row[at] = None if sum(x is not None for x in row) > 2 else row[at]
    return names, rows


@pytest.mark.parametrize("seed", range(30))
def test_a_clean_table_with_awkward_labels_keeps_every_row_and_value(tmp_path, seed):
    draw = random.Random(seed)
    names, rows = clean_table(draw)
    text = csv_text(
        [names, *rows],
        delimiter=draw.choice(",,;\t|"),
        lineterminator=draw.choice(["\n", "\r\n"]),
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    loaded = load(written(tmp_path, text))
    assert (list(loaded.types), loaded.rows) == (names, [tuple(row) for row in rows])


def patients(draw, size=300):
    """Cells that are read as other values. Each of the first four columns bears on `hit`."""
    rows = [["smoker", "egfr", "fee", "seen", "dose", "lot", "hit"]]
    for at in range(size):
        smokes, egfr, fee, day = draw.random() < 0.4, *map(draw.randrange, (120, 3000, 28))
        is_hit = (smokes and egfr > 75) or fee > 2600 or day > 24
        rows.append([
            draw.choice(["Yes", "Yes", "yes", "YES"] if smokes else ["No", "no", " No"]),
            ">90" if egfr > 90 else "NA" if egfr < 5 else str(egfr),
            f"${fee:,}" if fee else "-$5",
            f"{day + 1}/1/2024",
            draw.choice(["3.10", "2.75", "4"]),
            draw.choice(["12E3", "100", "007"]) if at else "All inclusive",
            "yes" if is_hit else "no",
        ])  # fmt: skip
    rows[1][2] = "-$5"
    return rows


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    rows = patients(random.Random(0))
    path = written(tmp_path_factory.mktemp("clinic"), csv_text(rows))
    result = sd.mine(path, target_class="yes", derive=False)
    assert {"smoker", "egfr", "fee", "seen"} <= result.run.rule_set.columns.keys()
    return path, rows, result


def cells_of(path, width):
    return [row[:width] for row in csv.reader(io.StringIO(path.read_text()))]


def test_predict_and_rows_write_each_cell_as_it_came(clinic, tmp_path):
    path, rows, result = clinic
    result.predict(path, output=tmp_path / "scored.csv")
    assert cells_of(tmp_path / "scored.csv", 7) == rows
    sd.rows(path, 1, run=result, output=tmp_path / "some.csv")
    header, *some = cells_of(tmp_path / "some.csv", 7)
    assert (header, len(some)) == (rows[0], result.rules[0].size)
    assert all(row in rows for row in some)


def test_a_frame_has_numbers_only_where_they_are_plain(clinic):
    path, rows, result = clinic
    frame = result.predict(path)
    assert list(frame["egfr"]) == [row[1] for row in rows[1:]]
    assert list(frame["dose"]) == [float(row[4]) for row in rows[1:]]


@pytest.mark.parametrize("reading", ["", ", all_varchar=true"])
def test_a_predicate_returns_its_size_on_the_file_as_it_is(clinic, reading):
    path, _, result = clinic
    for rule in result.rules:
        query = f"SELECT count(*) FROM read_csv(?{reading}) WHERE {rule.predicate}"
        assert duckdb.execute(query, [str(path)]).fetchall() == [(rule.size,)]


@pytest.mark.parametrize("table", [None, "raw"])
def test_exported_sql_scores_the_file_as_it_is(clinic, table):
    path, _, result = clinic
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE raw AS FROM read_csv(?, all_varchar=true)", [str(path)])
        scored = connection.execute(result.to_sql(table=table)).df()
    assert list(scored["fired_rules"]) == list(result.predict(path)["fired_rules"])


def test_sql_for_another_engine_says_what_to_load(clinic, caplog):
    query = clinic[2].to_sql("postgres", "raw")
    assert "LOWER(" in query
    assert "The table must hold" in caplog.text
    assert "'egfr'" in caplog.text


def test_mining_within_a_rule_finds_its_rows_again(clinic):
    path, _, result = clinic
    rule = max(result.rules, key=lambda each: len(each.conditions))
    inner = sd.mine(path, run=result, within=rule.rank, target="dose")
    assert inner.run.rule_set.rows == rule.size


def test_a_new_file_is_read_in_the_notation_of_the_run(clinic, tmp_path):
    _, rows, result = clinic
    new = written(tmp_path, csv_text([rows[0], ["no", "50", "2,900", "2/1/2024", "4", "1", "no"]]))
    clear = [rows[0], ["No", "50", "2900", "2024-01-02", "4", "1", "no"]]
    expected = result.predict(written(tmp_path, csv_text(clear), "clear.csv"))
    assert result.predict(new)["fired_rules"].equals(expected["fired_rules"])
    euros = written(tmp_path, new.read_text().replace('"2,900"', "€9"))
    with pytest.raises(InputError, match=r"'fee' should hold numbers.*'€9'"):
        result.predict(euros)


def test_two_periods_have_one_spelling_and_one_type(tmp_path):
    def period(name, yes, version, day, mark):
        rows = [["smoker", "version", "day", "paid", "sales"]]
        for at in range(200):
            sales = f"{10 + at % 7}{mark}5"
            rows.append([[yes, "No"][at % 2], version[at % 3], day, str(at % 4 == 0), sales])
        return written(tmp_path, csv_text(rows, delimiter=";"), name)

    before = period("a.csv", "Yes", ["3.1", "3.9", "3.10"], "13/02/2024", ".")
    after = period("b.csv", "yes", ["3.1", "3.9", "3.9"], "01/02/2024", ",")
    with open_together([(before, {}), (after, {})]) as relations:
        query = "SELECT min(smoker), max(smoker), min(version), month(min(day)), min(sales) FROM :t"
        found = [each.engine.rows(sql(query, t=each.source)) for each in relations]
    assert found == [[("No", "Yes", "3.1", 2, 10.5)]] * 2
    assert sd.compare(before, after, metric="avg(paid)").to_dict()["before"] == 0.25
