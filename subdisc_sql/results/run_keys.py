"""A run as its documented JSON object and as flat records, and a record as a rule's figures."""

from subdisc_sql.results.drivers import Driver, Step
from subdisc_sql.results.keys import (
    Keys,
    estimate_keys,
    fuzzy_from,
    fuzzy_keys,
    holdout_from,
    holdout_keys,
    prefixed,
    segment_from,
    segment_keys,
    verdict_keys,
    weighted_keys,
    with_interval_ends,
)
from subdisc_sql.results.provenance import derived_json
from subdisc_sql.results.rule_set import Rule, RuleSet, Run
from subdisc_sql.results.serialise import Json, json_object, to_json
from subdisc_sql.targets.wording import Wording

_ADDED = ("new_estimate", "caught")
# The columns that a table of steps has even if it has no rows.
STEP_COLUMNS = ("driver", "column", "importance", "label", "text", "predicate", "size", "estimate")


def run_json(run: Run) -> Json:
    rule_set = run.rule_set
    terms = (each for each in rule_set.terms if each.term)
    findings = {
        "target": rule_set.target,
        "target_type": rule_set.target_type,
        **(overall_keys(rule_set) if rule_set.is_numeric else _class_keys(rule_set)),
        **({"curve": rule_set.curve} if rule_set.curve else {}),
        "drivers": [_driver_json(driver, rule_set) for driver in rule_set.drivers],
        "rules": [_rule_json(rule, rule_set) for rule in rule_set.rules],
        "default_rule": {
            "size": rule_set.uncovered_rows,
            **_default_keys(rule_set),
            "estimate": rule_set.uncovered_estimate,
        },
        "combine": rule_set.combine,
        **({"intercept": _intercept(rule_set)} if rule_set.drivers else {}),
        "terms": [{"column": each.column, **json_object(each.term)} for each in terms],
        "derived_columns": derived_json(rule_set.derived),
    }
    document: Json = to_json(run.json_around(rule_set.rows, findings))
    return document


def overall_keys(rule_set: RuleSet) -> Json:
    """A numeric target's figures over all rows."""
    if (overall := rule_set.overall) is None:
        return {}
    rate = {"is_rate": True} if rule_set.is_rate else {}
    return estimate_keys(overall, rule_set.wording) | {"interval": overall.interval, **rate}


def first_columns(rule_set: RuleSet) -> tuple[str, ...]:
    """The keys that every rule of this kind of target has, in the order of a table."""
    tests = ("quality", "p_value", "p_adjusted", "new_rows")
    return ("rank", "text", "predicate", *rule_set.wording.figure_names, *tests)


def rule_record(rule: Rule, rule_set: RuleSet) -> Json:
    """A rule as one row of a table. It has `units` only if the run has a unit."""
    return with_interval_ends(_rule_keys(rule, rule_set))


def step_records(rule_set: RuleSet) -> list[Json]:
    """Each step of each driver as one row of a table."""
    return [
        with_interval_ends({"driver": number, **_driver_keys(driver), **_step_keys(step)})
        for number, driver in enumerate(rule_set.drivers, 1)
        for step in driver.steps
    ]


def rule_figures_from(record: Keys, wording: Wording) -> Json:
    """The fields of a `Rule` that a `rule_record` holds, as keyword arguments."""
    keys = {**record, "interval": (record["interval_low"], record["interval_high"])}
    return {
        **{name: keys[name] for name in ("rank", "predicate", "quality", "new_rows", *_ADDED)},
        **vars(segment_from(keys, wording)),
        "target_class": keys.get("target_class"),
        "fuzzy": fuzzy_from(keys),
        "holdout": holdout_from(keys, wording),
    }


def _rule_keys(rule: Rule, rule_set: RuleSet) -> Json:
    wording = rule_set.wording
    known = {
        **segment_keys(rule, wording),
        "rank": rule.rank,
        "text": rule.text,
        "predicate": rule.predicate,
        "target_class": rule.target_class,
        "quality": rule.quality,
        "new_rows": rule.new_rows,
    }
    return {
        **{name: known[name] for name in (*first_columns(rule_set), "interval")},
        **fuzzy_keys(rule.fuzzy),
        **weighted_keys(rule, wording),
        **holdout_keys(rule.holdout, wording),
        **{name: getattr(rule, name) for name in _ADDED},
        **({} if rule.units is None else {"units": rule.units}),
    }


def _rule_json(rule: Rule, rule_set: RuleSet) -> Json:
    keys = _rule_keys(rule, rule_set)
    keys.setdefault("units", rule.size)
    if labels := rule_set.labels:
        keys["class_counts"] = dict(zip(labels, rule.class_counts, strict=False))
        keys["votes"] = dict(zip(labels, rule.votes, strict=True))
    return keys | {
        "conditions": [each.to_dict() for each in rule.conditions],
        "contributions": rule.contributions,
        "spellings": rule.spellings,
        **({"curve": rule.curve} if rule.curve else {}),
    }


def _driver_json(driver: Driver, rule_set: RuleSet) -> Json:
    steps = [_step_json(step, rule_set.labels) for step in driver.steps]
    return _driver_keys(driver) | {"steps": steps}


def _driver_keys(driver: Driver) -> Json:
    verdict = driver.holdout_verdict
    return {
        "column": driver.column,
        "importance": driver.importance,
        "target_class": driver.target_class,
        "twins": driver.twins,
        "is_reversed": driver.is_reversed,
        **vars(driver.test),
        **(prefixed("holdout_", verdict_keys(verdict)) if verdict else {}),
    }


def _step_keys(step: Step) -> Json:
    held_out = {"size": step.holdout_size, "estimate": step.holdout_estimate}
    return {
        "text": step.text,
        "label": step.label,
        "predicate": step.predicate,
        "size": step.size,
        "units": step.size if step.units is None else step.units,
        "estimate": step.estimate.value,
        "interval": step.estimate.interval,
        **vars(step.estimate.figures),
        **({} if step.holdout_size is None else prefixed("holdout_", held_out)),
    }


def _step_json(step: Step, labels: tuple[str, ...]) -> Json:
    by_class = {"class_counts": step.class_counts, "votes": step.votes} if labels else {}
    return {
        **_step_keys(step),
        **{name: dict(zip(labels, each, strict=True)) for name, each in by_class.items()},
        **({} if labels else {"vote": step.votes[0]}),
        "conditions": [each.to_dict() for each in step.conditions],
    }


def _intercept(rule_set: RuleSet) -> float | dict[str, float]:
    return {each.label: each.intercept for each in rule_set.classes} or rule_set.baseline


def _class_keys(rule_set: RuleSet) -> Json:
    classes = [{"label": x.label, "count": x.count, "base_rate": x.share} for x in rule_set.classes]
    return {"classes": classes}


def _default_keys(rule_set: RuleSet) -> Json:
    if rule_set.is_numeric:
        return {rule_set.wording.key: rule_set.default_votes[0]}
    distribution = dict(zip(rule_set.labels, rule_set.default_votes, strict=True))
    return {"target_class": rule_set.default_class.label, "distribution": distribution}
