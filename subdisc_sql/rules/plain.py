"""A run as plain data: the object that `--format json` prints."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from subdisc_sql.columns import value_text
from subdisc_sql.rules.rule_set import Rule, RuleSet, Run


def plain(value: Any) -> Any:
    """The same data in JSON's types. NaN and infinity, which JSON lacks, become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | str() | int():
            return value
        case Mapping():
            return {str(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case _:
            return value_text(value)


def figure_names(rule_set: RuleSet) -> tuple[str, ...]:
    """The attributes of a rule that hold one value each, for this kind of target."""
    tests = ("quality", "p_value", "p_adjusted", "new_rows")
    return ("rank", "text", "predicate", *rule_set.wording.figure_names, *tests)


def run_dict(run: Run) -> dict[str, Any]:
    rule_set, outcome = run.rule_set, run.rule_set.outcome
    described: dict[str, Any] = plain(
        {
            "run": run.name or run.run_id,
            "run_id": run.run_id,
            "created_at": run.created_at.isoformat(timespec="seconds"),
            "version": run.version,
            "method": run.method,
            "source": run.source,
            "source_version": run.source_version,
            "target": rule_set.target,
            "target_type": rule_set.target_type,
            "population": run.population,
            "rows": rule_set.rows,
            "rows_without_target": run.rows_without_target,
            "exact": run.exact,
            "timed_out": run.timed_out,
            "skipped": [asdict(each) for each in run.skipped],
            **outcome.run_keys(),
            **rule_set.figures,
            "rules": [_rule_dict(rule, rule_set) for rule in rule_set.rules],
            "default_rule": {"size": rule_set.uncovered_rows, **outcome.default_keys()},
            "combine": rule_set.combine.value,
            "terms": [
                {"column": each.column, **asdict(each.term)} for each in rule_set.terms if each.term
            ],
            "derived_columns": [
                {"name": each.name, "expression": each.expression, "time_zone": each.time_zone}
                for each in rule_set.derived
            ],
            "notes": run.notes,
            "options": run.options,
            "read_options": run.read_options,
        }
    )
    return described


def _rule_dict(rule: Rule, rule_set: RuleSet) -> dict[str, Any]:
    described = {name: getattr(rule, name) for name in figure_names(rule_set)}
    described["interval"] = rule.interval
    described |= rule_set.outcome.rule_keys(rule.class_counts, rule.votes)
    described["conditions"] = [each.to_dict() for each in rule.conditions]
    described["contributions"] = [vars(each) for each in rule.contributions]
    described["spellings"] = [vars(each) for each in rule.spellings]
    return {**described, **rule.extras}
