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


def encode(
    rows: Sql,
    fields: Sequence[str],
    *,
    row_id: Sql,
    word_id: Sql,
    strata: Sequence[str],
    tests: Sequence[Sql],
    summaries: Mapping[str, Sql],
) -> Sql:
    """Words from `rows`. `row_id` numbers the rows within each combination of the `strata`."""
    carried = [column(name) for name in (*strata, *fields)]
    items = [
        named(exp.BitwiseOrAgg(this=_bit_if(test)), f"i{index}") for index, test in enumerate(tests)
    ]
    return sql(
        "SELECT :word_id AS word, :strata, bit_or(flag) AS live, :aggregates FROM ("
        " SELECT :carried, id >> 6 AS slot, CAST(1 AS UBIGINT) << CAST(id & 63 AS UTINYINT) AS flag"
        " FROM (SELECT :carried, :row_id AS id FROM :rows) AS numbered"
        ") AS placed GROUP BY :strata, slot",
        word_id=word_id,
        strata=[column(name) for name in strata],
        aggregates=[named(value, name) for name, value in summaries.items()] + items,
        carried=carried,
        row_id=row_id,
        rows=rows,
    )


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
    return aliased(
        sql(
            "SELECT k, s, :mask AS m, :carried FROM"
            " (SELECT s, live, [:items] AS items, :carried FROM :words) AS listed"
            " CROSS JOIN :candidates",
            mask=folded(exp.BitwiseAnd, [column("live"), *picks]),
            carried=carried,
            items=[_item(item) for item in items],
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


def _bit_if(test: Sql) -> Sql:
    return exp.Case(ifs=[exp.If(this=test, true=column("flag"))], default=literal(0))


def _factor_columns(factors: int) -> list[Sql]:
    return [column(f"f{index}") for index in range(factors)]


def _item(item: int) -> Sql:
    return column("live" if item == LIVE else f"i{item}")
