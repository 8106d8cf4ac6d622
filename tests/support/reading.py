"""What a source looks like once it is read."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb

from subdisc_sql.queries.build import sql
from subdisc_sql.sources.opening import open_source


@dataclass
class Loaded:
    types: dict
    rows: list
    notes: str
    read_options: dict
    row_ids: list | None

    @property
    def table(self):
        return list(self.types.items()), self.rows

    def values(self, name):
        position = list(self.types).index(name)
        return [row[position] for row in self.rows]


@cache
def _connection():
    """Starting DuckDB takes as long as reading a small file, so the tests share one."""
    return duckdb.connect(config={"threads": 1}).execute("SET TimeZone = 'UTC'")


def load(source, kinds=None, known=None, **options):
    if isinstance(source, Path):
        options.setdefault("connection", _connection())
    with open_source(source, options, kinds, known) as relation:

        def select(fields):
            query = sql("SELECT :fields FROM :source", fields=fields, source=relation.source)
            return relation.engine.rows(query)

        return Loaded(
            {each.name: each.kind.value for each in relation.columns},
            select(sql("*")),
            "\n".join(relation.notes),
            dict(relation.read_options),
            relation.row_id and [row_id for (row_id,) in select(relation.row_id)],
        )


def written(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
