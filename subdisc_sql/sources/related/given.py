"""The related tables as the user has them, for SQL that must run without subdisc."""

from pathlib import PurePath

from sqlglot import exp

from subdisc_sql.model.related import RelatedTable, Relationships
from subdisc_sql.queries.build import Sql, aliased, literal, named, sql, table
from subdisc_sql.sources.databases import table_parts
from subdisc_sql.sources.notations import Notation
from subdisc_sql.sources.readers import parquet
from subdisc_sql.sources.related.statements import known_as, of_table

# The key of a table's `read_options` for the notation of each of a text file's columns.
CELLS = "cells"
# With any of these, DuckDB alone would find other rows in a file.
_OF_LAYOUT = {"skip_rows", "header_rows", "tidy", "encoding", "quote", "escape", "file_format"}
_READ_CSV = "SELECT * FROM read_csv(:path, delim=:delimiter, header=true, all_varchar=true)"


def given_sources(relationships: Relationships, dialect: str) -> dict[str, Sql]:
    """Each table's own name or file. Where neither can be read, it is a table of its rule name."""
    return {x.name: given_source(x, dialect) or table(x.name) for x in relationships.tables}


def given_source(related: RelatedTable, dialect: str) -> Sql | None:
    read = related.read_options
    if "table" in read:
        return table(*table_parts(read["table"], read.get("dialect", dialect)))
    if dialect != "duckdb":
        return None
    notations = {name: Notation(**each) for name, each in read.get(CELLS, {}).items()}
    if PurePath(related.source).suffix == ".parquet":
        cells = parquet.scan(literal(related.source), options="")
        if not notations:
            return cells
        values = {name: x.value_in_source(of_table("cells", name)) for name, x in notations.items()}
    elif "delimiter" in read and not _OF_LAYOUT & read.keys():
        query = sql(_READ_CSV, path=literal(related.source), delimiter=literal(read["delimiter"]))
        cells = query.args["from_"].this
        values = {name: x.value(of_table("cells", name)) for name, x in notations.items()}
    else:
        return None
    star = exp.Star(
        replace=[named(x, name) for name, x in values.items() if not isinstance(x, exp.Column)]
    )
    rows = known_as(cells, "cells")
    return aliased(sql("SELECT :star FROM :rows", star=star, rows=rows))
