"""How far each row meets each rule, as one query."""

from collections.abc import Sequence

from subdisc_sql.queries.build import Sql, named, sql
from subdisc_sql.queries.conditions import firing_degree, without_nan
from subdisc_sql.queries.scored_rows import Input
from subdisc_sql.rules.conditions import Conjunction
from subdisc_sql.rules.rule_set import TNorm


def firing_degrees(rules: Sequence[Conjunction], t_norm: TNorm, rows: Input) -> Sql:
    """One column for each rule: 0 or 1 for a crisp one, and in between for a fuzzy one."""

    def field(name: str) -> Sql:
        return without_nan(rows.value(name), rows.kinds[name])

    fields = [
        named(firing_degree(conditions, t_norm, field), f"rule_{number}")
        for number, conditions in enumerate(rules, 1)
    ]
    return sql("SELECT :fields FROM :source", fields=fields, source=rows.source)
