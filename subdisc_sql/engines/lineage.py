"""What a query reads, followed through the definitions of views and macros."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from subdisc_sql.queries.build import Sql, table


class Definition(NamedTuple):
    """The SQL of a view or macro, and the schema in which it first looks for a table."""

    schema: str
    text: str


# By lower-case name, whatever the schema.
Definitions = Mapping[str, Sequence[Definition]]


class Reference(NamedTuple):
    """Something after a FROM. `table` is None for a definition that cannot be parsed."""

    schema: str
    table: exp.Table | None


_FILE_READER = re.compile(r"(?i)read|scan|parquet|sniff|^(file|s3)")
_NAMED_ARGUMENTS = (exp.EQ, exp.PropertyEQ, exp.Kwarg)


def references(query: Sql, definitions: Definitions, dialect: str) -> Iterator[Reference]:
    """The tables, files and table functions that a query names, and those that they name."""
    pending, followed = [("", query)], set[str]()
    while pending:
        schema, tree = pending.pop()
        tables = list(tree.find_all(exp.Table))
        # query_table('orders'), and a macro that calls it, take a table's name as text.
        texts = [x.name for each in tables for x in _arguments(each) if x.is_string]
        tables += [table(*text.split(".")[-3:]) for text in texts if _is_name(text)]
        yield from (Reference(schema, each) for each in tables)
        names = {each.name.lower() for each in (*tables, *tree.find_all(exp.Anonymous))}
        nested = [each for name in names - followed for each in definitions.get(name, ())]
        followed |= names
        queries = (each for each in tables if _function(each) == "query")
        nested += [Definition(schema, x.name) for each in queries for x in _arguments(each)]
        for definition in nested:
            try:
                pending.append((definition.schema, sqlglot.parse_one(definition.text, dialect)))
            except sqlglot.errors.SqlglotError:
                yield Reference(schema, None)


def paths(source: exp.Table | None, evaluate: Callable[[Sql], Any]) -> Iterator[str | None]:
    """The paths or globs that a reference may stand for. None is one that cannot be told."""
    if source is None:
        yield None
    elif not isinstance(source.this, exp.Func):
        if re.search(r"[./]", path := ".".join(part.name for part in source.parts)):
            yield path
    else:
        for argument in _arguments(source):
            # A lone name is a path in double quotes, or a macro's parameter, which its call gives.
            if argument.is_string or isinstance(argument, exp.Column):
                yield argument.name
            elif argument.find(exp.Column):
                yield from [None] if _FILE_READER.search(_function(source)) else []
            elif any(each.is_string for each in argument.find_all(exp.Literal)):
                value = evaluate(argument)
                yield from map(str, value if isinstance(value, list) else [value])


def _function(source: exp.Table) -> str:
    call = source.this
    if not isinstance(call, exp.Func):
        return ""
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()


def _arguments(source: exp.Table) -> Iterator[Sql]:
    """A table function's arguments, with lists spread out. A reader's options are left out."""
    given = list(source.this.iter_expressions()) if isinstance(source.this, exp.Func) else []
    for argument in (each.unnest() for each in given):
        if isinstance(argument, _NAMED_ARGUMENTS):
            if _FILE_READER.search(_function(source)):
                continue
            argument = argument.expression
        yield from argument.expressions if isinstance(argument, exp.Array) else [argument]


def _is_name(text: str) -> bool:
    return "/" not in text and all(text.split("."))
