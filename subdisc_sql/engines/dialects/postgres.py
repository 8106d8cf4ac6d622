"""PostgreSQL."""

import zlib
from collections import defaultdict

from sqlglot import exp

from subdisc_sql.engines.dialects.registry import (
    Dialect,
    Rewrites,
    Traits,
    bytewise_as,
    cast_double,
    equals_nan,
)
from subdisc_sql.queries.build import WORD, Sql, aliased, call, column, literal, named, sql

LONGEST_NAME = 63
# A row must fit in a page of 8 kB. Further words go into arrays, which are stored outside it.
_PLAIN_WORDS = 832
_WORDS_IN_AN_ARRAY = 128
_TRAITS = Traits(
    excludes_columns=False,
    hides_in_lateral_joins=True,
    inlines_subqueries=True,
    materialises_common_tables=True,
    longest_name=LONGEST_NAME,
)


def _keep_long_names_apart(tree: Sql) -> None:
    """PostgreSQL cuts names at 63 bytes. Those that would then clash end in a checksum."""
    by_start = defaultdict(list)
    for name in tree.find_all(exp.Identifier):
        if len(name.name.encode()) > LONGEST_NAME:
            by_start[_TRAITS.fitted(name.name)].append(name)
    for names in by_start.values():
        if len({name.name for name in names}) > 1:
            for name in names:
                ending = f"_{zlib.crc32(name.name.encode()):08x}"
                name.set("this", _TRAITS.fitted(name.name, ending))


def _select(select: exp.Select) -> None:
    _fence(select)
    _read_packed_words(select)
    _pack_words(select)


def _packed_place(name: Sql) -> tuple[str, int] | None:
    """The array that holds a `word_column`, and its place there, unless it has a column."""
    stem, index = name.meta.get(WORD) or ("", 0)
    array, place = divmod(index - _PLAIN_WORDS, _WORDS_IN_AN_ARRAY)
    return (f"{stem}_words{array}", place + 1) if array >= 0 else None


def _pack_words(select: exp.Select) -> None:
    fields, arrays = [], defaultdict(list)
    for field in select.expressions:
        if isinstance(field, exp.Alias) and (packed := _packed_place(field.args["alias"])):
            arrays[packed[0]].append(field.this)
        else:
            fields.append(field)
    if arrays:
        fields += [named(exp.Array(expressions=words), name) for name, words in arrays.items()]
        select.set("expressions", fields)
        select.set("offset", exp.Offset(expression=literal(0)))


def _read_packed_words(select: exp.Select) -> None:
    """Each array is copied first, or it would be fetched from its storage for every word."""
    copies = {}
    for word in [each for field in select.expressions for each in field.find_all(exp.Column)]:
        if packed := _packed_place(word.this):
            array, place = packed
            copies[f"{array}_copy"] = array
            element = exp.Var(this=f"{array}_copy[{place}]")
            word.replace(named(element, word.name) if word.parent is select else element)
    if copies:
        fields = [named(sql(":x || '{}'", x=column(array)), copy) for copy, array in copies.items()]
        copied = exp.Select(expressions=fields, offset=exp.Offset(expression=literal(0)))
        select.append(
            "joins", exp.Join(this=exp.Lateral(this=aliased(copied, "copies")), kind="CROSS")
        )


def _fence(select: exp.Select) -> None:
    """The planner would inline a subquery, and build its arrays again at every use."""
    has_arrays = any(field.find(exp.Array, exp.Bracket) for field in select.expressions)
    if has_arrays and isinstance(select.parent, exp.Subquery):
        select.set("offset", exp.Offset(expression=literal(0)))


def _bit_count(count: exp.Anonymous) -> Sql:
    # As an INT, it sums to a BIGINT rather than to a slow NUMERIC.
    word = sql("CAST(:x AS BIGINT)", x=count.expressions[0])
    return sql("CAST(:n AS INT)", n=call("BIT_COUNT", call("INT8SEND", word)))


def _shift(shift: exp.Binary) -> None:
    if not shift.expression.is_int:
        shift.set("expression", sql("CAST(:n AS INT)", n=shift.expression))


def _element(extract: exp.Anonymous) -> Sql:
    values, position = extract.expressions
    index = sql("CAST(:i AS INT)", i=position)
    return exp.Bracket(this=exp.Paren(this=values), expressions=[index], offset=1)


def _row_hash(row: exp.Anonymous) -> Sql:
    text = sql("CAST(:row AS TEXT)", row=call("ROW", *row.expressions))
    return call("HASHTEXTEXTENDED", text, literal(0))


_REWRITES: Rewrites = {
    exp.Literal: cast_double,
    exp.Select: _select,
    exp.Collate: bytewise_as('"C"'),
    exp.IsNan: equals_nan,
    exp.BitwiseLeftShift: _shift,
    exp.BitwiseRightShift: _shift,
    exp.IntDiv: lambda node: exp.Div(this=node.this, expression=node.expression, typed=True),
    exp.Avg: lambda node: sql("avg(CAST(:x AS DOUBLE))", x=node.this),
    "bit_count": _bit_count,
    "list_extract": _element,
    "hash": _row_hash,
}


DIALECTS = {"postgres": Dialect(_REWRITES, _TRAITS, _keep_long_names_apart)}
