"""A check as its documented JSON object and as flat records, and a stored object as a check."""

from collections.abc import Iterable

from subdisc_sql.columns import Kind, Skipped
from subdisc_sql.model.estimates import Estimate, RateFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.results.check import (
    AsMined,
    CheckedDriver,
    CheckedRows,
    CheckedRule,
    CheckFindings,
    NewCategories,
    Performance,
)
from subdisc_sql.results.keys import (
    Keys,
    prefixed,
    segment_from,
    segment_keys,
    verdict_keys,
    with_interval_ends,
)
from subdisc_sql.results.segment import Verdict
from subdisc_sql.results.serialise import Json, from_json, json_object, to_json
from subdisc_sql.targets.registry import target_named
from subdisc_sql.targets.wording import Wording

# The fields that are keys as they are.
_ABOUT = ("name", "method", "source", "target", "target_type", "exact", "timed_out")
_FILTERS = ("where", "within", "by")
_DIFFERENCES = ("missing_columns", "new_classes", "absent_classes")


def check_json(check: CheckFindings) -> Json:
    wording = target_named(check.target_type).wording
    performance = json_object(check.performance)
    document: Json = to_json(
        {
            "run": check.run_name,
            **{name: getattr(check, name) for name in _ABOUT},
            "target_kind": check.target_kind,
            "is_rate": check.is_rate,
            "population": check.population,
            "skipped": check.skipped,
            "unit": check.unit,
            "unit_noun": check.unit_noun,
            "units": check.overall.rows if check.units is None else check.units,
            **_rows_keys(check.overall, wording),
            "performance": {name: x for name, x in performance.items() if x is not None},
            "is_of_mined_rows": check.is_of_mined_rows,
            "broken": check.broken,
            "broken_drivers": check.broken_drivers,
            **{name: getattr(check, name) for name in _FILTERS},
            "groups": [{"group": x, **_rows_keys(own, wording)} for x, own in check.groups.items()],
            "new_categories": check.new_categories,
            **{name: getattr(check, name) for name in _DIFFERENCES},
            "notes": check.notes,
        }
    )
    return document


def check_from(document: Keys, messages: Iterable[Message] = ()) -> CheckFindings:
    """The check that a stored document describes. The store keeps its `messages` beside it."""
    wording, has_unit = target_named(document["target_type"]).wording, bool(document["unit_noun"])
    return CheckFindings(
        run_name=document["run"],
        **{name: document[name] for name in (*_ABOUT, *_FILTERS, *_DIFFERENCES)},
        target_kind=Kind(document["target_kind"]),
        is_rate=document.get("is_rate", False),
        population=document.get("population"),
        skipped=tuple(from_json(Skipped, each) for each in document["skipped"]),
        unit=document["unit"],
        unit_noun=document["unit_noun"],
        units=document["units"] if has_unit else None,
        overall=_rows_from(document, wording, has_unit),
        performance=from_json(Performance, document["performance"]),
        groups={each["group"]: _rows_from(each, wording, has_unit) for each in document["groups"]},
        new_categories=[from_json(NewCategories, each) for each in document["new_categories"]],
        notes=list(messages),
    )


def check_record(rule: CheckedRule, check: CheckFindings) -> Json:
    """A rule as one row of a table. It has `units` only if the rows have a unit."""
    keys = _rule_keys(rule, target_named(check.target_type).wording)
    return with_interval_ends({k: x for k, x in keys.items() if k != "units" or check.unit_noun})


def checked_step_records(part: CheckedRows) -> list[Json]:
    """Each step of each driver as one row of a table, with its driver's verdict."""
    records = []
    for number, driver in enumerate(part.drivers, 1):
        own = json_object(driver) | verdict_keys(driver.verdict)
        del own["steps"]
        records += [{"driver": number, **own, **vars(step)} for step in driver.steps]
    return records


def _rows_keys(part: CheckedRows, wording: Wording) -> Json:
    rules = [_rule_keys(rule, wording) for rule in part.rules]
    drivers = [json_object(each) | verdict_keys(each.verdict) for each in part.drivers]
    return {
        "rows": part.rows,
        "class_counts": part.class_counts,
        "rules": rules,
        "drivers": drivers,
    }


def _rows_from(keys: Keys, wording: Wording, has_unit: bool) -> CheckedRows:
    rules = (each if has_unit else {**each, "units": None} for each in keys["rules"])
    checked = tuple(_rule_from(each, wording) for each in rules)
    drivers = tuple(from_json(CheckedDriver, each) for each in keys["drivers"])
    return CheckedRows(keys["rows"], keys["class_counts"], checked, drivers)


def _rule_keys(rule: CheckedRule, wording: Wording) -> Json:
    now, mined, is_weighted = rule.now, rule.mined, rule.unweighted_base is not None
    known = {"target_class": rule.target_class, **(segment_keys(now, wording) if now else {})}
    keys: Json = {"rank": rule.rank, "text": rule.text, "predicate": rule.predicate}
    for name in sorted(wording.figure_names, key=lambda name: name not in ("size", "coverage")):
        keys[name] = known.get(name)
        if name == wording.key:
            keys[wording.base_key] = rule.unweighted_base if is_weighted else rule.base
    lift = {"lift": mined.lift} if "lift" in keys else {}
    keys |= prefixed("mined_", {wording.key: mined.estimate, **lift, "size": mined.size})
    keys |= {"quality": mined.quality, **{x: known.get(x) for x in ("p_value", "p_adjusted")}}
    keys |= verdict_keys(rule.verdict)
    if is_weighted:
        keys |= _weighted_rate_keys(now.estimate if now else Estimate(None), rule.base)
    units = known.get("size") if known.get("units") is None else known["units"]
    return keys | {"interval": known.get("interval"), "mined_base": mined.base, "units": units}


def _weighted_rate_keys(rate: Estimate, base: float | None) -> Json:
    lift = rate.figures.lift if isinstance(rate.figures, RateFigures) else None
    keys = {"confidence": rate.value, "base_rate": base, "lift": lift, "interval": rate.interval}
    return prefixed("weighted_", keys)


def _rule_from(keys: Keys, wording: Wording) -> CheckedRule:
    base, weighted_base = keys[wording.base_key], f"weighted_{wording.base_key}"
    mined = (keys[f"mined_{name}"] for name in ("size", wording.key, "base"))
    return CheckedRule(
        rank=keys["rank"],
        text=keys["text"],
        predicate=keys["predicate"],
        target_class=keys.get("target_class"),
        mined=AsMined(*mined, quality=keys["quality"], lift=keys.get("mined_lift")),  # type: ignore[misc]
        now=None if keys["size"] is None else segment_from(keys, wording),
        base=keys.get(weighted_base, base),
        unweighted_base=base if weighted_base in keys else None,
        verdict=Verdict(keys["verdict"]),
    )
