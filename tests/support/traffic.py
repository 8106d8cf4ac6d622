"""What a run sends to any engine, going by the statement log."""

import logging
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import sqlglot
from sqlglot import exp

from subdisc_sql.engines.base import statement_log


@dataclass
class Traffic:
    """The `texts` of the statements, and how often each reads all the rows of the source.

    `source` is a table's bare name, or a part of a file's path. Each branch of a UNION ALL is
    a scan, and so is each use of a view or a WITH clause on the source. DESCRIBE, a catalog's
    lists and a LIMIT on the plain rows are not.
    """

    source: str
    dialect: str = "duckdb"
    texts: list[str] = field(default_factory=list)

    @property
    def statements(self):
        return len(self.texts)

    @property
    def reading(self):
        """The statements that scan the source."""
        return [text for text, scans in zip(self.texts, self.scans_each, strict=True) if scans]

    @property
    def scans(self):
        return sum(self.scans_each)

    @property
    def scans_each(self):
        views = {self.source.lower(): 1}
        return [self._scans_of_statement(text, views) for text in self.texts]

    def _scans_of_statement(self, text, views):
        is_query = text.upper().startswith(("SELECT", "WITH", "CREATE", "INSERT", "CACHE", "("))
        if not (is_query and any(name in text.lower() for name in views)):
            return 0
        tree = sqlglot.parse_one(text, read=self.dialect)
        assert not isinstance(tree, exp.Command), f"Cannot tell what this reads: {text}"
        scans = self._scans(tree, views)
        if isinstance(tree, exp.Create) and tree.kind == "VIEW":
            views[tree.find(exp.Table).name.lower()] = scans
            return 0
        return scans

    def _scans(self, node, views):
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Func):
            function = node.this.sql().lower()
            return int(function.startswith("read_") and self.source.lower() in function)
        if _stops_early(node):
            return 0
        for each in node.ctes if isinstance(node, exp.Query) else ():
            views = views | {each.alias.lower(): self._scans(each.this, views)}
        own = views.get(node.name.lower(), 0) if isinstance(node, exp.Table) else 0
        children = (each for each in node.iter_expressions() if not isinstance(each, exp.With))
        return own + sum(self._scans(each, views) for each in children)


def _stops_early(node):
    limit = node.args.get("limit") if isinstance(node, exp.Select) else None
    if limit is None:
        return False
    needs_all = (exp.Group, exp.AggFunc, exp.Order, exp.Distinct, exp.Window)
    return limit.expression == exp.Literal.number(0) or not node.find(*needs_all)


@contextmanager
def traffic_to(source, dialect="duckdb"):
    """Yields the `Traffic` of the `with` block."""
    traffic, handler, level = Traffic(source, dialect), logging.Handler(), statement_log.level
    handler.emit = lambda record: traffic.texts.append(record.getMessage())
    statement_log.setLevel(logging.DEBUG)
    statement_log.addHandler(handler)
    try:
        yield traffic
    finally:
        statement_log.removeHandler(handler)
        statement_log.setLevel(level)


def shoppers(rows):
    """Text and numbers, with a driver and a pocket. Of 200,000 rows, the fit takes a sample."""
    random = np.random.default_rng(5)
    plan, region = (random.choice(list(labels), rows) for labels in ("abc", "nesw"))
    age, calls = random.integers(18, 80, rows), random.integers(0, 8, rows)
    rate = 0.1 + 0.25 * (age > 50) + 0.5 * ((plan == "a") & (calls > 4))
    columns = {"plan": plan, "region": region, "age": age, "calls": calls}
    columns |= {"spend": random.uniform(0, 500, rows).round(2)}
    return pa.table(columns | {"churned": np.where(random.random(rows) < rate, "yes", "no")})
