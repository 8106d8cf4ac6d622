"""Statements on the word table, which packs 64 source rows into each of its rows.

It has one 64-bit column per item (`i0`, `i1`, ...) and `live`, the bits in use. The rows in a
word share their class and weights. A conjunction's count is `sum(bit_count(i3 & i17))`.
"""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from subdisc_sql.queries.build import (
    Sql,
    aliased,
    call,
    column,
    folded,
    literal,
    named,
    sql,
    union_all,
)

LIVE = -1
# In a list of items, this stands for the stored list of them all, which starts with `live`.
STORED_LIST = -2


def encode(
    rows: Sql,
    fields: Sequence[str],
    *,
    row_id: Sql,
    word_id: Sql,
    strata: Sequence[str],
    tests: Sequence[Sql],
    items: Sequence[tuple[int, int | None]],
    summaries: Mapping[str, Sql],
) -> Sql:
    """Words from `rows`. `row_id` numbers the rows within each combination of the `strata`.

    Each item gives the position of a test that its rows pass, and of one that they fail.
    """
    carried = [column(name) for name in (*strata, *fields)]
    bits = [named(call("bit_or", _bit_if(test)), f"t{at}") for at, test in enumerate(tests)]
    columns = [named(_difference(*item), f"i{at}") for at, item in enumerate(items)]
    return sql(
        "SELECT word, live, :columns FROM ("
        "SELECT :word_id AS word, :strata, bit_or(flag) AS live, :aggregates FROM ("
        " SELECT :carried, id >> 6 AS slot, CAST(1 AS UBIGINT) << CAST(id & 63 AS UTINYINT) AS flag"
        " FROM (SELECT :carried, :row_id AS id FROM :rows) AS numbered"
        ") AS placed GROUP BY :strata, slot) AS tested",
        columns=[column(name) for name in (*strata, *summaries)] + columns,
        word_id=word_id,
        strata=[column(name) for name in strata],
        aggregates=[named(value, name) for name, value in summaries.items()] + bits,
        carried=carried,
        row_id=row_id,
        rows=rows,
    )


def with_stored_list(words: Sql, items: int) -> Sql:
    every = [_item(item) for item in range(LIVE, items)]
    return sql("SELECT *, [:every] AS items FROM :words", every=every, words=aliased(words))


def listed_counts(
    words: Sql, items: Sequence[int], candidates: Sequence[Sql], length: int, factors: int
) -> Sql:
    """(candidate, stratum, sums...) for scattered candidates, with almost nothing to plan.

    Each of `candidates` is a table (k, k0, k1, ...) of positions in `items`, counted from 1.
    """
    query = "SELECT k, s, :sums FROM :masks GROUP BY k, s"
    return union_all(
        [
            sql(
                query,
                sums=_sums(column("m"), factors),
                masks=_masks(words, items, part, length, _factor_columns(factors)),
            )
            for part in candidates
        ]
    )


def grid_counts(
    words: Sql,
    items: Sequence[int],
    parents: Sql,
    length: int,
    factors: int,
    children: Sequence[Sequence[int]],
) -> Sql:
    """(parent, stratum, branch, sums...) for every parent with every child.

    Each parent's mask is computed once. `children` holds an equally long list of items for
    each branch of the union, and the engine runs the branches side by side.
    """
    branches = []
    for branch, part in enumerate(children):
        carried = _factor_columns(factors) + [_item(child) for child in dict.fromkeys(part)]
        sums = [
            total
            for child in part
            for total in _sums(exp.BitwiseAnd(this=column("m"), expression=_item(child)), factors)
        ]
        branches.append(
            sql(
                "SELECT k, s, :branch AS branch, :sums FROM :masks GROUP BY k, s",
                branch=branch,
                sums=sums,
                masks=_masks(words, items, parents, length, carried),
            )
        )
    return union_all(branches)


def union_counts(
    words: Sql, itemsets: Sequence[Sequence[int]], unions: Sequence[Sequence[int]], factors: int
) -> Sql:
    """(stratum, sums...) of the rows in any of the itemsets that each union lists."""
    masks = [named(mask(itemset), f"m{index}") for index, itemset in enumerate(itemsets)]
    sums = [
        total
        for union in unions
        for total in _sums(folded(exp.BitwiseOr, [column(f"m{at}") for at in union]), factors)
    ]
    return sql(
        "SELECT s, :sums FROM (SELECT s, :fields FROM :words) AS masks GROUP BY s",
        sums=sums,
        fields=_factor_columns(factors) + masks,
        words=words,
    )


def covered_counts(
    words: Sql, items: Sequence[int], candidates: Sql, length: int, factors: int
) -> Sql:
    """(stratum, sums...) of the rows in any of very many candidates."""
    keys = [column("word"), *_factor_columns(factors)]
    return sql(
        "SELECT s, :sums FROM (SELECT s, :keys, bit_or(m) AS m FROM :masks GROUP BY s, :keys) AS u"
        " GROUP BY s",
        sums=_sums(column("m"), factors),
        keys=keys,
        masks=_masks(words, items, candidates, length, keys),
    )


def selected_words(
    table: Sql,
    items: Sequence[int],
    *,
    where: Sql,
    stratum: Sql,
    factors: Sequence[Sql],
    layers: Sql | None,
) -> Sql:
    """The words to count: (word, s, live, f0, f1, ..., items).

    With `layers`, each word appears once per layer, and only that layer's bits are live.
    """
    fields = [named(factor, f"f{index}") for index, factor in enumerate(factors)]
    fields += [_item(item) for item in items if item != LIVE]
    if layers is None:
        query = "SELECT word, :s AS s, live, :fields FROM :table WHERE :where"
        return aliased(sql(query, s=stratum, fields=fields, table=table, where=where), "words")
    query = (
        "SELECT word, :s AS s, bits AS live, :fields FROM :table"
        " JOIN :layers ON cls = layer_cls AND word = layer_word WHERE :where"
    )
    return aliased(
        sql(query, s=stratum, fields=fields, table=table, layers=layers, where=where), "words"
    )


def next_layers(table: Sql, layers: Sql | None, itemset: Sequence[int], top_level: int) -> Sql:
    """(layer_cls, layer_word, covers, bits): the rows by how often they have been covered.

    The rows of `itemset` move up one layer, as far as `top_level`.
    """
    query = "SELECT cls, word, 0 AS covers, live AS bits, :mask AS hit FROM :table"
    if layers is not None:
        query = (
            "SELECT cls, word, covers, bits, :mask AS hit FROM :table"
            " JOIN :layers ON cls = layer_cls AND word = layer_word"
        )
    return sql(
        "SELECT cls AS layer_cls, word AS layer_word, covers, bit_or(bits) AS bits FROM ("
        " SELECT cls, word, LEAST(covers + step, :top) AS covers,"
        " CASE WHEN step = 1 THEN bits & hit ELSE bits & ~hit END AS bits"
        " FROM :before CROSS JOIN (SELECT 0 AS step UNION ALL SELECT 1) AS steps"
        ") AS moved WHERE bits <> 0 GROUP BY cls, word, covers",
        before=aliased(sql(query, mask=mask(itemset), table=table, layers=layers or []), "held"),
        top=top_level,
    )


def mask(itemset: Sequence[int]) -> Sql:
    return folded(exp.BitwiseAnd, [_item(item) for item in itemset or [LIVE]])


def _masks(
    words: Sql, items: Sequence[int], candidates: Sql, length: int, carried: Sequence[Sql]
) -> Sql:
    picks = [call("list_extract", column("items"), column(f"k{at}")) for at in range(length)]
    listed = [_item(item) for item in items]
    return aliased(
        sql(
            "SELECT k, s, :mask AS m, :carried FROM"
            " (SELECT s, live, :items AS items, :carried FROM :words) AS listed"
            " CROSS JOIN :candidates",
            mask=folded(exp.BitwiseAnd, [column("live"), *picks]),
            carried=carried,
            items=listed[0] if STORED_LIST in items else exp.Array(expressions=listed),
            words=words,
            candidates=aliased(candidates, "candidates"),
        ),
        "masks",
    )


def _sums(bits: Sql, factors: int) -> list[Sql]:
    """The set bits, or with `factors` the set bits times each of them."""
    if not factors:
        return [exp.Sum(this=call("bit_count", bits))]
    return [
        exp.Sum(this=exp.Mul(this=factor, expression=call("bit_count", bits)))
        for factor in _factor_columns(factors)
    ]


def _difference(passed: int, failed: int | None) -> Sql:
    if failed is None:
        return column(f"t{passed}")
    return sql(":passed & ~:failed", passed=column(f"t{passed}"), failed=column(f"t{failed}"))


def _bit_if(test: Sql) -> Sql:
    return exp.Case(ifs=[exp.If(this=test, true=column("flag"))], default=literal(0))


def _factor_columns(factors: int) -> list[Sql]:
    return [column(f"f{index}") for index in range(factors)]


def _item(item: int) -> Sql:
    return column({LIVE: "live", STORED_LIST: "items"}.get(item) or f"i{item}")
