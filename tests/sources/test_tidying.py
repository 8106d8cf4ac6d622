"""Files as people, offices and spreadsheets save them, and clean files that only look like that."""

import random
from datetime import date, time, timedelta

import pytest
from support.reading import load, written

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError

draw = random.Random(1)
ROWS = [
    (draw.choice(["north", "south", "east"]), draw.randrange(10, 900), draw.choice(["yes", "no"]))
    for _ in range(60)
]
TABLE = ([("zone", "text"), ("score", "integer"), ("hit", "text")], ROWS)
HEADER = "zone,score,hit\n"
BODY = "".join(f"{zone},{score},{hit}\n" for zone, score, hit in ROWS)
CLEAN = HEADER + BODY
SUM = sum(score for _, score, _ in ROWS)
LINES = BODY.splitlines(keepends=True)


def subtotals():
    for at in (0, 20, 40):
        yield from LINES[at : at + 20]
        yield f"Part {at} Total,{sum(score for _, score, _ in ROWS[at : at + 20])},\n"


def rollup():
    for at in (0, 20, 40):
        yield from LINES[at : at + 20]
        yield f"part {at},{sum(score for _, score, _ in ROWS[at : at + 20])},NULL\n"
    yield f"NULL,{SUM},NULL\n"


LAYOUTS = {
    "footnote": (CLEAN + "Source: an office\n", "1 line of notes"),
    "prose with commas": (CLEAN + "Figures are early, and may change, as ever, later\n", "1 line"),
    "apart": (CLEAN + "\n\nProvisional,,\n", "1 line of notes"),
    "legend": (CLEAN + '\nSymbol legend:\n..,not available\n\n1,"A note\nin two"\n', "3 lines"),
    "key and value": (CLEAN + ",,\nLast updated,2024-03-01,\n", "1 line of notes"),
    "row count": (CLEAN + "(60 rows affected)\n", "1 line of notes"),
    "stars": (CLEAN + "* revised,,\n** estimate,,\n", "2 lines of notes"),
    "ruled off": (CLEAN + "__________\n(C)opyright An office\n", "2 lines of notes"),
    "total above a rule": (CLEAN + f"Gesamtergebnis,{SUM},\n-----\nQuelle: Amt\n", "of totals"),
    "total": (CLEAN + f"Total,{SUM},\n", "1 row of totals"),
    "total on top": (HEADER + f"Insgesamt,{SUM},Insgesamt\n" + BODY, "1 row of totals"),
    "rounded total": (CLEAN + f"Grand total,{round(SUM, -3)},-\n\nNote: rounded\n", "totals"),
    "total of rows": (CLEAN + "Total,,60\n", "1 row of totals"),
    "all": (CLEAN + f"All zones,{SUM},\n", "1 row of totals"),
    "bare total": (CLEAN + f",{SUM},\n", "1 row of totals"),
    "total and mean": (CLEAN + f"Sum,{SUM},\nAverage,{SUM / 60:.2f},\n", "2 rows of totals"),
    "subtotals": (HEADER + "".join(subtotals()) + f"Grand Total,{SUM},\n", "4 rows of totals"),
    "rollup": (HEADER + "".join(rollup()), "4 rows of totals and subtotals"),
    "a console's rule": ((HEADER + "----+----+---\n" + BODY).replace(",", "|"), "1 comment"),
    "an index's name": (",Score,Score\n,score,hit\nzone,,\n" + BODY, "3 rows as the header"),
    "joined files": (HEADER + "".join(LINES[:30]) + HEADER + "".join(LINES[30:]), "1 repeat"),
    "comments": ("# made by x, y\n# on a, b, c, d\n" + CLEAN, "2 lines above"),
    "comments as wide as the table": ("# made by x, y, z\n// a, b, c\n" + CLEAN, "2 lines above"),
    "a comment among the rows": (HEADER + "# first, page\n" + BODY, "1 comment"),
    "a total beyond the columns": (HEADER + f",{SUM},,Grand total\n" + BODY, "beyond its header"),
    "totals of parts": (CLEAN + f"Total: ads,{SUM - 900},--\nTotal: all,{SUM},--\n", "2 rows of"),
    "a total in any language": (CLEAN + f"Razem,{SUM},\n", "1 row of totals"),
    "keys below the names": (HEADER + "id,AB1C,X2\nUnit,%,\nNotes,none yet,\n" + BODY, "4 rows as"),
    "names again in words": (HEADER + "Zone,Score (final),Hit\n" + BODY, "2 rows as the header"),
    "a legend as a table": (CLEAN + "\n# codes\ncode,meaning\nn,north\ns,south\n", "4 lines"),
    "keys above": ("Title,Scores,\nUnit,points,\n,,\n" + CLEAN, "3 lines above"),
    "short keys above": ("Title,Scores\nUnit,points\n" + CLEAN, "2 lines above"),
    "units": (HEADER + ",[points],\n" + BODY, "2 rows as the header"),
    "units everywhere": (HEADER + "-,%,-\n" + BODY, "2 rows as the header"),
    "ruled": (HEADER + "----,-----,---\n" + BODY, "2 rows as the header"),
    "types": (HEADER + "text,integer,boolean\n" + BODY, "2 rows as the header"),
    "questions": (
        HEADER + 'Where?,How much?,Hit?\n"{""a""}","{""b""}","{""c""}"\n' + BODY,
        "3 rows",
    ),
    "survey": (HEADER + "Response,Open-Ended Response,Response\n" + BODY, "2 rows as the header"),
    "groups": ("Person,Person,Result\n" + CLEAN, "2 rows as the header"),
    "groups with gaps": ("Person,,Result\n" + CLEAN, "1 line above"),
    "spaces": (CLEAN.replace(",", "  "), ""),
}


@pytest.mark.parametrize(("text", "note"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout_gives_the_clean_table_with_a_note(tmp_path, text, note):
    loaded = load(written(tmp_path, text))
    assert loaded.table == TABLE
    assert note in loaded.notes


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Score,,\nzone,min,max,hit\n", ["zone", "min", "max", "hit"]),
        ("zone,Score,,hit\n,min,max,\n", ["zone", "Score min", "Score max", "hit"]),
        ("zone,Score,,hit\n,2023,2024,\n", ["zone", "Score 2023", "Score 2024", "hit"]),
        ("Table 1\n,Men,Women,\nzone,n,n,hit\n", ["zone", "Men", "Women n", "hit"]),
        ("Source,X,,\nAs of,2024,,\nzone,2023,2024,hit\n", ["zone", "2023", "2024", "hit"]),
        ("zone,0-4,5-9,hit\n", ["zone", "0-4", "5-9", "hit"]),
        ("0,1,2,3\n", ["0", "1", "2", "3"]),
        ("", ["column_1", "column_2", "column_3", "column_4"]),
    ],
)
def test_names_and_the_options_that_give_them_again(tmp_path, header, names):
    path = written(tmp_path, header + "".join(f"{a},{b},{b % 7},{c}\n" for a, b, c in ROWS))
    loaded = load(path)
    assert (list(loaded.types), len(loaded.rows)) == (names, len(ROWS))
    assert load(path, **loaded.read_options).table == loaded.table


def test_the_user_has_the_last_word_on_the_layout(tmp_path):
    path = written(tmp_path, HEADER + ",kg,\n" + BODY + f"Total,{SUM},\nSource: x,,\n")
    assert len(load(path, tidy=False).rows) == len(ROWS) + 3
    assert load(path, header_rows=1).rows[0] == (None, "kg", None)
    assert load(path, header_rows=0).rows[0] == ("zone", "score", "hit")


SPARSE = "name,age,pay\n" + "".join(f"P {at} Q,{at},{at * 3}\n" for at in range(20, 50))
CLEAN_FILES = {
    "a firm called Total": SPARSE + "Total,33,120\n",
    "and with a label": CLEAN + "Total,40,yes\n",
    "and the largest": SPARSE + "Total,133,420\n",
    "a film called Total Recall": "title,year,stars\nUp,1,2\nHer,3,1\nIt,1,9\nTotal Recall,5,7\n",
    "all inclusive": CLEAN + "All inclusive,800,\n",
    "a last row called Notes": "item,count\nPens,12\nInk,30\nClips,95\nNotes,740\n",
    "a first row with a word and gaps": "name,age,pay\nAnn Lee,,TBD\n" + SPARSE[13:],
    "pending rows": "day,shop,sum\nPending,Cafe,\n" + "2024-01-15,Bar,3\n2024-01-16,Inn,4\n" * 9,
    "names that start like comments": "#id,n\n#a,1\n#b,2\n#c,3\n",
    "a category Total": CLEAN + BODY.replace("north", "Total").replace("south", "Average"),
    "a last row with gaps": CLEAN + "north,,\nwest,,\n",
    "a last name alone": SPARSE + "Ann de la Mare,,\n",
    "a last row apart": SPARSE + "\nZoe,5,\n",
    "titles with colons": "title,year\nUp,2009\nAlien: Covenant,2017\nHer,2013\nTron: Legacy,\n",
    "a lone title with a colon": "title,year\nUp,2009\nHer,2013\nJaws,1975\nTron: Legacy,2010\n",
    "a first row with gaps": HEADER + "west,,\n" + BODY,
    "a first row with a stray word": "name,age,pay\nAnn,secret,secret\n" + SPARSE[13:],
    "a first row of one word": "state,time,rank\nDNF,DNF,DNF\n" + "in,3,1\nout,4,2\n" * 9,
    "a last firm alone": SPARSE + "Acme Holdings Inc.,,\n",
    "delimiters in a name": "id,genre|kind,n\n1,a|b,2\n3,c|d,4\n5,a|d,6\n",
    "names that are values": "smoker,sick\n" + "smoker,well\nother,sick\nsmoker,sick\n" * 5,
    "years": "name,2023,2024\n" + SPARSE[13:],
    "one column": "remark\nfine\nall is well here\nNote: broken\n",
    "names with spaces": "full name\nAnn Lee\nBo Ek\nCy Ott\n",
}


@pytest.mark.parametrize("text", CLEAN_FILES.values(), ids=CLEAN_FILES)
def test_a_clean_file_loses_nothing(tmp_path, text):
    loaded = load(written(tmp_path, text))
    header, *lines = filter(None, text.splitlines())
    assert (list(loaded.types), len(loaded.rows)) == (header.split(","), len(lines))
    assert "tidy" not in loaded.read_options


@pytest.mark.parametrize(("figure", "is_total"), [(SUM, True), (SUM + 1, True), (SUM // 2, False)])
def test_a_total_under_any_label_is_kept_with_a_warning(tmp_path, figure, is_total):
    loaded = load(written(tmp_path, f"{HEADER}Ruritania,{figure},yes\n{BODY}"))
    assert len(loaded.rows) == 61
    assert ("largest number in 'score' is the sum" in loaded.notes) == is_total


@pytest.mark.parametrize("style", ["{:,}", "{:,}.50", "{}.25"])
def test_a_total_without_a_known_label_is_found_among_decimal_commas(tmp_path, style):
    rows = [(zone, style.format(7 * score), hit) for zone, score, hit in ROWS]
    total = sum(float(score.replace(",", "")) for _, score, _ in rows)
    rows.append(("Razem", f"{total:,.2f}".removesuffix(".00"), ""))
    text = "".join(";".join(row) + "\n" for row in [HEADER.strip().split(","), *rows])
    loaded = load(written(tmp_path, text.translate(str.maketrans(",.", ".,"))))
    assert (len(loaded.rows), sum(loaded.values("score"))) == (len(ROWS), total)


def test_subtotals_that_cannot_be_told_from_records_get_a_warning(tmp_path):
    loaded = load(written(tmp_path, HEADER + "".join(rollup()).replace("NULL", "no")))
    assert len(loaded.rows) == len(ROWS) + 4
    assert "'score' add up to 2 times the largest" in loaded.notes


@pytest.mark.parametrize("is_first", [True, False])
def test_a_second_table_is_never_mixed_in(tmp_path, is_first):
    text = f"{SPARSE}\n{CLEAN}" if is_first else f"{CLEAN}\n{SPARSE}"
    with pytest.raises(InputError, match="several tables"):
        load(written(tmp_path, text))


def test_an_accountants_dash_is_zero_and_says_so(tmp_path):
    loaded = load(written(tmp_path, "a,cost\nx,£12\ny,£ -\nz,£7\n"))
    assert loaded.values("cost") == [12, 0, 7]
    assert "Read '£ -' as 0" in loaded.notes


def test_rows_may_leave_off_their_last_fields(tmp_path):
    text = "zone;pay;hit;remark\n" + "a;1,5;no\nb;2,5;yes\n" * 5 + 'a;3,5;no;"two\nlines"\n'
    loaded = load(written(tmp_path, text))
    assert loaded.rows[-2:] == [("b", 2.5, "yes", None), ("a", 3.5, "no", "two\nlines")]
    assert "10 short rows" in loaded.notes


@pytest.mark.parametrize("damage", ["north,yes\nsouth,no\n", "12,yes\n13,no\n", "north,1"])
def test_a_row_that_lost_another_field_is_refused(tmp_path, damage):
    with pytest.raises(InputError, match=r"Line 62 .* 2 fields"):
        load(written(tmp_path, CLEAN + damage))


MANY = [str(n) for n in range(100, 130)]
NUMBERS = list(range(100, 130))
DAYS = [date(2021, 1, 1) + timedelta(days=37 * n) for n in range(20)]
BIRTHS = [date(year, 3, 14) for year in range(1925, 2008, 3)]
TIMES = [time(hour, 30) for hour in range(24)]
HOURS = [timedelta(hours=hours, seconds=5) for hours in range(0, 60, 4)]
VERSIONS = ["3.8", "3.9", "3.10", "3.1", "4"]
# The cells of a column, and its values.
HABITS = {
    "dollars": (["$1,200", "-$5", "($30)", "$ -", "7"], [1200, -5, -30, 0, 7]),
    "euros": (["1.200,50 €", "-3,00\xa0€"], [1200.5, -3]),
    "currency codes": (["CHF 1'200.50", "CHF -3"], [1200.5, -3]),
    "percents": (["12.5%", "-3 %", "(4%)", "0"], [12.5, -3, -4, 0]),
    "brackets": ([*MANY, "(1,200.5)"], [*NUMBERS, -1200.5]),
    "a last minus": ([*MANY, "12-"], [*NUMBERS, -12]),
    "measures": (["12 kg", "1.5kg"], [12, 1.5]),
    "flags": ([*MANY, "12 p", "13*", ": c"], [*NUMBERS, 12, 13, None]),
    "signs": (["1", "..", ":", "[c]", "(D)", "*"], [1, *[None] * 5]),
    "letters and bounds": ([*MANY, "x", "<5", "under 5"], [*NUMBERS, None, 4, 4]),
    "bounds": ([*MANY, ">130", "≥130", "<= 99", "130+"], [*NUMBERS, 131, 130, 99, 130]),
    "bounds of fractions": (
        [*(f"0.{n}" for n in range(2, 9)), "<0.2"],
        [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.19],
    ),
    "withheld money": (["$5", "..", "suppressed"], [5, None, None]),
    "versions": (VERSIONS, VERSIONS),
    "case": (["Yes", "YES", "Yes", "no", "No", "no"], ["Yes"] * 3 + ["no"] * 3),
    "case of letters": (["Y", "y", "Y", "N"], ["Y", "Y", "Y", "N"]),
    "case of names": (["São Paulo", "SÃO PAULO", "São Paulo"], ["São Paulo"] * 3),
    "d.m.yy": ([f"{x.day}.{x.month}.{x:%y}" for x in DAYS], DAYS),
    "m/d/yy": ([f"{x.month}/{x.day}/{x:%y}" for x in DAYS], DAYS),
    "dd-Mon-yy": ([f"{x:%d-%b-%y}" for x in BIRTHS], BIRTHS),
    "ddMONyyyy": ([f"{x:%d%b%Y}".upper() for x in DAYS], DAYS),
    "Mon-yy": ([f"{x:%b-%y}" for x in DAYS], [x.replace(day=1) for x in DAYS]),
    "expiry": (["30/06/27", "31/12/35"], [date(2027, 6, 30), date(2035, 12, 31)]),
    "times": ([f"{x.hour}:30" for x in TIMES], TIMES),
    "am and pm": ([f"{x:%I:%M %p}" for x in TIMES], TIMES),
    "durations": ([str(x) for x in HOURS], HOURS),
    "hours": ([f"{n}:00:05" for n in range(0, 60, 4)], HOURS),
    "iso durations": ([f"PT{n}H5S" for n in range(0, 60, 4)], HOURS),
    "json lists": ([f'["\\u00e9", "{n}"]' for n in MANY], [["é", n] for n in MANY]),
    "python lists": ([f"['a, b', '{n}']" for n in MANY], [["a, b", n] for n in MANY]),
    "bare lists": (["[tea]", *(f"[tea, x{n}]" for n in MANY)], [["tea"], ["tea", "x100"]]),
    "objects": ([f'{{"a": {n}}}' for n in MANY], [{"a": n} for n in NUMBERS]),
}
LOOKALIKES = {
    "decimals": (["1.234", "5.678", "2"], [1.234, 5.678, 2]),
    "padded decimals": (["1.250", "0", "12.345"], [1.25, 0, 12.345]),
    "prices": (["2.5", "2.50", "3.99", "2.49"], [2.5, 2.5, 3.99, 2.49]),
    **{
        name: (cells, cells)
        for name, cells in {
            "codes": ["aB3", "Ab3", "AB3", "xYz", "XYZ"],
            "genotypes": ["AA", "Aa", "aa"],
            "grades": ["a", "A", "b", "B"],
            "units": ["mW", "MW"],
            "classes": ["1", "2", "3", ">3"],
            "chromosomes": [*map(str, range(1, 23)), "X"],
            "distances": ["5km", "1500", "800"],
            "ticks": ["1,2", "2,3", "1", "3"],
            "ticks in any order": ["2,1", "1,3", "3,2", "1"] * 17,
            "marks": ["1", "2", "2-", "3", "4", "5", "6"],
            "houses": [*MANY, "12E", "14 b"],
            "wells": ["1E2", "100", "5"],
            "sort codes": ["20-10-53", "30-11-75", "09-01-28"],
            "addresses": ["192.168.100.101", "192.168.100.102"],
            "stars": ["3*", "4*", "5*"],
            "options": ["(1)", "(2)", "(3)"],
            "terms": ["36 months", "60 months"],
            "releases": ["3.10.12", "3.11.10", "2.7.18", "3.9.13"],
            "tags": [f"[tag {n}]" for n in range(20)],
            "slots": ["09:00", "17:00"],
            "intervals": [f"[{n}, {n + 1}]" for n in range(20)],
        }.items()
    },
}


def columns_of(folder, cases, **options):
    """Each case is a column of one file, which is quicker to read than a file for each."""
    height = max(len(cells) for cells, _ in cases.values())
    columns = [[name, *cells, *[""] * (height - len(cells))] for name, (cells, _) in cases.items()]
    rows = zip(*columns, strict=True)
    text = "".join(",".join('"' + x.replace('"', '""') + '"' for x in row) + "\n" for row in rows)
    return load(written(folder, text), **options)


@pytest.fixture(scope="module")
def habits(tmp_path_factory):
    return columns_of(tmp_path_factory.mktemp("habits"), HABITS)


@pytest.fixture(scope="module")
def lookalikes(tmp_path_factory):
    return columns_of(tmp_path_factory.mktemp("lookalikes"), LOOKALIKES)


@pytest.mark.parametrize("name", HABITS)
def test_a_habit_gives_the_clean_values_with_a_note(habits, name):
    values = HABITS[name][1]
    assert habits.values(name)[: len(values)] == values
    assert repr(name) in habits.notes


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_looks_like_a_habit_is_left_alone(lookalikes, name):
    values = LOOKALIKES[name][1]
    assert lookalikes.values(name)[: len(values)] == values
    assert "tidy" not in lookalikes.read_options


def test_without_tidying_cells_stay_as_typed(tmp_path):
    kept = ("dollars", "signs", "case", "d.m.yy", "times", "objects")
    loaded = columns_of(tmp_path, {name: HABITS[name] for name in kept}, tidy=False)
    for name in kept:
        assert loaded.values(name)[: len(HABITS[name][0])] == HABITS[name][0]


def column(folder, cells, **options):
    return columns_of(folder, {"x": (cells, None)}, **options)


def test_points_that_may_separate_thousands_are_never_read_in_silence(tmp_path):
    cells = ["936", "8.970", "283", "164", "1.251"]
    with pytest.raises(InputError, match=r"'1\.251'.*--decimal"):
        column(tmp_path, cells)
    assert column(tmp_path, cells, decimal=",").values("x") == [936, 8970, 283, 164, 1251]
    with_commas = [cell.replace(".", ",") for cell in cells]
    assert column(tmp_path, with_commas).values("x") == [936, 8970, 283, 164, 1251]
    assert "--decimal ," in column(tmp_path, [f"{n}.125" for n in range(1, 30)]).notes


def test_one_number_in_two_spellings_is_named(tmp_path):
    assert "2.5 and 2.50 are one number" in column(tmp_path, ["2.5", "2.50", "3.99"]).notes


def test_null_means_a_number_in_any_spelling_but_a_label_as_typed(tmp_path):
    cases = {"a": (["-200.0", "-2e2", "1.5"], None), "b": (["-200.0", "-200", "x1"], None)}
    loaded = columns_of(tmp_path, cases, null=["-200"])
    assert loaded.rows == [(None, "-200.0"), (None, None), (1.5, "x1")]


def test_the_century_follows_the_user_or_the_run(tmp_path):
    cells = ["14-Mar-31", "14-Mar-35"]
    assert column(tmp_path, cells).values("x")[0].year == 2031
    assert column(tmp_path, cells, first_year=1830).values("x")[0].year == 1831
    as_mined = column(tmp_path, cells, kinds={"x": Kind.DATE}, known={"x": ["1960-01-01"]})
    assert as_mined.values("x")[0].year == 1931


@pytest.mark.parametrize(
    ("known", "values"), [(["yes"], ["yes"] * 3), (["yes", "Yes"], ["YES", "YES", "Yes"])]
)
def test_labels_are_spelled_as_a_run_knows_them(tmp_path, known, values):
    loaded = column(tmp_path, ["YES", "YES", "Yes"], kinds={"x": Kind.TEXT}, known={"x": known})
    assert loaded.values("x") == values
