"""A table in any engine gives the rules that it gives as an Arrow table."""

import numpy as np
import pyarrow as pa
import pytest
from support.databases import as_named_in, fresh_name, on_servers, thorough
from support.orders import awkward_orders, plain_orders
from support.scale import ENCODING, pretend_large, sample_small_tables

import subdisc_sql as sd
from subdisc_sql.counting.features import profile
from subdisc_sql.methods.fitting import limits

FIGURES = ("confidence", "mean", "quality", "p_adjusted")
CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2}
OTHER_METHODS = thorough("beam", "cn2-sd", "arni", "fid3", "fprism")


def assert_same_rules(found, expected):
    def exact(result):
        return [(rule.text, rule.target_class, rule.size, rule.positives) for rule in result.rules]

    assert expected.rules
    assert exact(found) == exact(expected)
    for ours, theirs in zip(found.rules, expected.rules, strict=True):
        for figure in FIGURES:
            assert getattr(ours, figure) == pytest.approx(getattr(theirs, figure))
        for own, other in zip(ours.breakdown, theirs.breakdown, strict=True):
            assert vars(own) == pytest.approx(vars(other))


def assert_predicates_count(database, table, result):
    """The engine's own count of each printed predicate is the rule's size."""
    counts = ", ".join(f"count(CASE WHEN {rule.predicate} THEN 1 END)" for rule in result.rules)
    [sizes] = database.run(f"SELECT {counts} FROM {table} WHERE {result.run.population}")
    assert list(sizes) == [rule.size for rule in result.rules]


def mined_on_both(database, rows, **options):
    table = database.load(rows)
    found = sd.mine(table, connection=database.connection, **options)
    assert_same_rules(found, sd.mine(as_named_in(database, rows), **options))
    return table, found


@pytest.mark.parametrize(
    "method",
    ["fit", "apriori-c", "top-k", "cn2", "farni", *OTHER_METHODS],
)
@on_servers
def test_every_method(database, method):
    mined_on_both(database, plain_orders(), method=method, top=3, terms=2, **CLASSES)


def test_every_kind_of_column(database):
    rows = as_named_in(database, awkward_orders())
    table, found = mined_on_both(
        database, rows, method="top-k", depth=1, top=100, raw=True, negations=True
    )
    used = {each.column for rule in found.rules for each in rule.conditions}
    assert used == set(rows.column_names) - {"late"}
    assert_predicates_count(database, table, found)


@pytest.mark.thorough
def test_every_kind_of_column_as_categories(database):
    rows = as_named_in(database, awkward_orders())
    options = {"method": "top-k", "depth": 1, "top": 100, "raw": True}
    table, found = mined_on_both(database, rows, categorical=rows.column_names, **options)
    assert_predicates_count(database, table, found)


@pytest.mark.parametrize("target", ["single", "price", "instant"])
@on_servers
def test_classes_of_other_types(database, target):
    rows = awkward_orders().select(["late", target])
    mined_on_both(database, rows, target_type="class", method="top-k", depth=1, top=1, raw=True)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "cost", "ignore": ["copies"]},
        {"target": "late", "count": "copies", "ignore": ["cost"]},
        *thorough({"target": "late", "weight": "copies", "ignore": ["cost"]}),
        {"target": "cost > 7", "where": "region <> 'west'"},
    ],
    ids=["numeric", "count", "weight", "conditions"],
)
@on_servers
def test_targets_and_weights(database, options):
    mined_on_both(database, plain_orders(), top=2, depth=2, **options)


@pytest.mark.parametrize("target", ["late", *thorough("cost")])
@on_servers
def test_the_statements_of_a_large_table(database, monkeypatch, target):
    rows = plain_orders().select(["region", "size", "copies", target])
    expected = sd.mine(rows, top=2, refine=False)
    taken = pretend_large(monkeypatch)
    # Where it may only read, a table is encoded in one piece.
    given = {"scratch_schema": "default"} if database.dialect == "trino" else {}
    table = database.load(rows)
    found = sd.mine(table, connection=database.connection, top=2, refine=False, **given)
    assert taken >= (ENCODING if target == "late" else ENCODING - {"class by class"})
    assert_same_rules(found, expected)


@on_servers
def test_a_table_large_enough_for_buckets(database):
    rows = pa.concat_tables([awkward_orders().select(["Ratio", "price", "local", "late"])] * 40)
    mined_on_both(database, rows, method="top-k", depth=2, top=5, raw=True)


def test_a_collation_holds_for_its_own_column_alone(database):
    if database.caseless_text is None:
        pytest.skip("the engine's columns have no collation")
    table = fresh_name()
    database.run(f"CREATE TABLE {table} (city {database.caseless_text}, code VARCHAR(9), y INT)")
    rows = ["('paris', 'x', 1)", "('PARIS', 'x', 1)", "('Paris', 'X', 0)", "('rome', 'X', 0)"]
    database.run(f"INSERT INTO {table} VALUES {', '.join(rows * 5)}")
    options = {"method": "top-k", "depth": 1, "raw": True, "target_class": 1}
    found = sd.mine(table, connection=database.connection, **options)
    described = [(rule.conditions[0].value, rule.size, rule.positives) for rule in found.rules]
    assert described == [("x", 10, 10), ("PARIS", 15, 10)]
    assert_predicates_count(database, table, found)


def test_a_random_view_is_drawn_once(database):
    table, view = database.load(plain_orders()), fresh_name()
    draw = f"SELECT region, {database.random} < 0.5 AS coin FROM {table}"
    database.run(f"CREATE VIEW {view} AS SELECT region, coin, coin AS y FROM ({draw}) AS t")
    options = {"connection": database.connection, "method": "top-k", "top": 1, "raw": True}
    if database.dialect == "trino":
        with pytest.raises(sd.InputError, match="other rows each time"):
            sd.mine(view, **options)
        options["scratch_schema"] = "default"
    found = sd.mine(view, **options)
    assert [rule.confidence for rule in found.rules] == [1, 1]
    assert sum(rule.size for rule in found.rules) == 240


def test_a_query(database):
    rows = plain_orders()
    query = f"SELECT region, late FROM {database.load(rows)} -- two columns"
    found = sd.mine(None, connection=database.connection, query=query, top=1)
    assert_same_rules(found, sd.mine(rows.select(["region", "late"]), top=1))


def test_mistakes_get_one_line_and_leave_the_connection_usable(database):
    table, connection = database.load(plain_orders()), database.connection
    with pytest.raises(sd.InputError, match=f"Did you mean '{table}'"):
        sd.mine(f"{table}x", connection=connection)
    with pytest.raises(sd.InputError, match=r"(?i)no_such_function") as failure:
        sd.mine(table, connection=connection, where="no_such_function(size) > 1")
    assert "\n" not in str(failure.value)
    with pytest.raises(sd.InputError, match="only reads"):
        sd.mine(None, connection=connection, query=f"DELETE FROM {table}")
    assert database.run(f"SELECT count(*) FROM {table}") == [(240,)]


@pytest.mark.parametrize("target", ["hit", *thorough("amount")])
def test_fitted_sets_and_ranges_on_a_sample(database, monkeypatch, target):
    monkeypatch.setattr(limits, "CLIMBED_CELLS", 0)
    monkeypatch.setattr(limits, "CLIMBED_ROWS", 700)
    monkeypatch.setattr(profile, "_MOST_FINE_BUCKETS", 0)
    drawn = sample_small_tables(monkeypatch, rows_per_root=24)
    rng = np.random.default_rng(0)
    age, city = rng.integers(18, 70, 2500), rng.choice(list("abcdefghijkl"), 2500)
    inside = (age > 30) & (age <= 50) & np.isin(city, list("chk"))
    outcomes = {
        "hit": rng.random(2500) < np.where(inside, 0.8, 0.1),
        "amount": np.exp(rng.normal(size=2500) + 2.5 * inside),
    }
    rows = pa.table({"age": age, "city": city, "x": rng.random(2500), target: outcomes[target]})
    _, found = mined_on_both(database, rows, target=target, top=2)
    assert found.rules[0].text == "30 < age <= 50 AND city IN (c, h, k)"
    assert 1000 < drawn[0] == drawn[1] < 1400
