"""Creating the rule tables from `sql/schema.sql`."""

from importlib.resources import files

import sqlglot
from sqlglot import exp

from subdisc_sql.engines.base import STORE_SCHEMA, Engine
from subdisc_sql.queries.build import Sql, literal


def create_tables(engine: Engine) -> None:
    """Run the script with its names in full, and its comments turned into the database's own."""
    script = files("subdisc_sql.sql").joinpath("schema.sql").read_text(encoding="utf-8")
    for statement in filter(None, sqlglot.parse(script, read="duckdb")):
        remarks = [(node, node.pop_comments()) for node in statement.walk() if node.comments]
        _qualify(statement, engine)
        engine.execute(statement)
        if isinstance(statement, exp.Create) and statement.kind != "SCHEMA":
            for node, lines in remarks:
                engine.execute(_comment(statement, node, " ".join(map(str.strip, lines))))


def _qualify(statement: Sql, engine: Engine) -> None:
    for reference in list(statement.find_all(exp.Table)):
        if not reference.name:
            continue
        if not reference.find_ancestor(exp.Select):
            reference.replace(engine.qualified(STORE_SCHEMA, reference.name))
        elif engine.views_see_own_schema:
            # Unqualified, the name still holds when the file is renamed.
            reference.set("db", None)


def _comment(statement: exp.Create, node: Sql, text: str) -> Sql:
    subject: Sql = next(statement.this.find_all(exp.Table)).copy()
    kind = statement.kind
    if definition := node if isinstance(node, exp.ColumnDef) else node.find_ancestor(exp.ColumnDef):
        owner = {"table": subject.this, "db": subject.args["db"]}
        subject = exp.Column(
            this=definition.this.copy(), catalog=subject.args.get("catalog"), **owner
        )
        kind = "COLUMN"
    return exp.Comment(this=subject, kind=kind, expression=literal(text))
