"""Statements on a table of cells. Their expressions come as text, as `cell_tests` explains."""

from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from subdisc_sql.queries.build import Sql, call, case, column, literal, sql, union_all

# Their sum fits a 32-bit integer.
MARKS_PER_COLUMN = 31
# Spark groups by at most 64 columns at once.
_MOST_SETS = 63


def kept_rows(source: Sql, kept: str, fields: Mapping[str, str]) -> Sql:
    query = "SELECT :fields FROM :source WHERE :kept"
    return sql(query, fields=_named(fields), source=source, kept=_text(kept))


def sums_by_unnesting(
    source: Sql, kept: str, key: str, amounts: Sequence[str], cells: Sequence[str]
) -> Sql:
    """The sum of each amount by key and cell, in the form that is quicker to plan."""
    named = _aliased(amounts)
    return sql(
        "SELECT k, cell, :sums FROM (SELECT k, :amounts, unnest(cells) AS cell FROM"
        " (SELECT :fields, [:cells] AS cells FROM :source WHERE :kept) AS keyed"
        ") AS spread GROUP BY k, cell",
        sums=_sums(named),
        amounts=_text(*named),
        fields=_named({"k": key, **named}),
        cells=_text(*cells),
        source=source,
        kept=_text(kept),
    )


def sums_by_grouping_sets(
    source: Sql, kept: str, key: str, amounts: Sequence[str], cells: Sequence[str]
) -> Sql:
    """The same sums, in the form that is quicker to run."""
    named = _aliased(amounts)
    parts = [cells[start : start + _MOST_SETS] for start in range(0, len(cells), _MOST_SETS)]
    return union_all(
        [
            sql(
                "SELECT k, :cell, :sums FROM (SELECT *, :fields FROM :source WHERE :kept)"
                " AS keyed GROUP BY GROUPING SETS (:sets)",
                cell=call("COALESCE", _text(*part)),
                sums=_sums(named),
                fields=_named({"k": key, **named}),
                source=source,
                kept=_text(kept),
                sets=_text(*(f"(k, {cell})" for cell in part)),
            )
            for part in parts
        ]
    )


def sums_by_keys(source: Sql, kept: str, keys: Sequence[str], amounts: Sequence[str]) -> Sql:
    return sql(
        "SELECT :keys, :sums FROM :source WHERE :kept GROUP BY :positions",
        keys=[_text(key) for key in keys],
        sums=_sums(amounts),
        source=source,
        kept=_text(kept),
        positions=[literal(position + 1) for position in range(len(keys))],
    )


def first_marked(rules: range) -> Sql:
    """The place in `rules`, the last of those marked, of a row's first mark, or else their number.

    The columns `m0`, `m1` and so on hold a bit for each marked rule.
    """
    branches = []
    for place in sorted({position // MARKS_PER_COLUMN for position in rules}):
        offset = place * MARKS_PER_COLUMN - rules.start
        bits = sql(":word >> :skipped", word=column(f"m{place}"), skipped=max(-offset, 0))
        zeros = call("bit_count", sql("(:bits - 1) & ~:bits", bits=bits))
        first = sql("CAST(:zeros AS INTEGER) + :offset", zeros=zeros, offset=max(offset, 0))
        branches.append((sql(":bits > 0", bits=bits), first))
    return case(branches, literal(len(rules)))


def _aliased(amounts: Sequence[str]) -> dict[str, str]:
    """Keys and amounts get a SELECT of their own, or they would be computed for every column."""
    return {f"a{position}": amount for position, amount in enumerate(amounts)}


def _named(fields: Mapping[str, str]) -> Sql:
    return _text(
        *(name if name == value else f"{value} AS {name}" for name, value in fields.items())
    )


def _sums(amounts: Iterable[str]) -> list[Sql]:
    return [_text(f"SUM({amount})") for amount in amounts]


def _text(*expressions: str) -> Sql:
    return exp.Var(this=", ".join(expressions))
