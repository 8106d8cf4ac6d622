"""`check`: whether a run's rules still hold on new data."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self, Unpack

from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import CheckKeywords
from subdisc_sql.commands.result import Part, Result, mined_run, wants_drivers
from subdisc_sql.counting.patterns import count_patterns
from subdisc_sql.errors import InputError, SubdiscError
from subdisc_sql.inference.units import count_units, with_unit_of
from subdisc_sql.methods.evaluation.groups import groups_of
from subdisc_sql.methods.evaluation.measures import measure, with_classes_of
from subdisc_sql.methods.evaluation.retest import DriverRetest, Retest, retest, retest_drivers
from subdisc_sql.methods.prediction.new_rows import (
    filter_options,
    missing_columns,
    new_categories,
    new_rows,
    with_countable_rules,
)
from subdisc_sql.model.declarations import takes
from subdisc_sql.model.estimates import RateFigures
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.report.check import CheckView
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.check import (
    AsMined,
    CheckedDriver,
    CheckedRows,
    CheckedRule,
    CheckedStep,
    CheckFindings,
    Performance,
)
from subdisc_sql.results.check_keys import check_json, check_record, checked_step_records
from subdisc_sql.results.drivers import Driver
from subdisc_sql.results.rule_set import RuleSet, Run
from subdisc_sql.results.segment import Verdict
from subdisc_sql.results.serialise import Json
from subdisc_sql.sources.derived import with_named
from subdisc_sql.sources.options import READING, refuse_unknown_options, split_options
from subdisc_sql.sources.population import Population
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.metrics import StoredMetric, save_metrics
from subdisc_sql.store.runs import load_run
from subdisc_sql.targets.base import Sums, defined
from subdisc_sql.text import and_more

if TYPE_CHECKING:
    import pandas as pd


@dataclass(kw_only=True, repr=False)
class Check(CheckFindings, Viewable):
    """A `run`'s rules, recounted on other rows. It has a `name` once it is stored."""

    run: Run

    def to_dict(self) -> Json:
        """The object that `subdisc check --format json` prints."""
        return check_json(self)

    def view(self) -> View:
        """The verdicts in sentences, tables and charts."""
        return CheckView(self)

    def to_records(self, part: Part = "rules") -> list[Json]:
        """One flat dictionary for each rule or, with "drivers", for each step of a driver.

        With `by`, there is one for each group too.
        """

        def records(rows: CheckedRows) -> list[Json]:
            if wants_drivers(part):
                return checked_step_records(rows)
            return [check_record(rule, self) for rule in rows.rules]

        if self.by is None:
            return records(self.overall)
        return [{"group": x, **each} for x, rows in self.groups.items() for each in records(rows)]

    def to_pandas(self, part: Part = "rules") -> "pd.DataFrame":
        """The rows of `to_records`. With none, it still has the columns `text` and `verdict`."""
        import pandas as pd

        if records := self.to_records(part):
            return pd.DataFrame(records)
        named = ["driver", "column"] if part == "drivers" else ["rank"]
        return pd.DataFrame(columns=[*named, "text", "holds", "verdict"])

    def save(self, store: Store = DEFAULT_STORE, *, name: str | None = None) -> Self:
        """Add every figure to the store's `metrics` table."""
        self.name = save_metrics(
            store,
            "check",
            self._metrics(),
            source=self.source,
            target=self.target,
            method=self.method,
            rows=self.overall.rows,
            options={"by": self.by, "where": self.where},
            notes=self.notes,
            checked_run_id=self.run.run_id,
            document=self.to_dict(),
            name=name or self.name,
        )
        return self

    def __repr__(self) -> str:
        rules = self.overall.rules
        holding = sum(rule.verdict.holds for rule in rules)
        heading = f"{holding:,} of {len(rules):,} rules hold on {self.overall.rows:,} rows"
        drivers = (f"Driver {each.column}: {each.verdict}" for each in self.overall.drivers)
        lines = [heading, *(f"{x.rank:>3}. {x.text}: {x.verdict}" for x in rules)]
        return "\n".join([*(lines if rules or not self.overall.drivers else ()), *drivers])

    def _metrics(self) -> Iterator[StoredMetric]:
        together = vars(self.performance).items()
        yield from (StoredMetric(name, value) for name, value in together if value is not None)
        parts = [(None, None, self.overall), *((self.by, *each) for each in self.groups.items())]
        for by, group, part in parts:
            for driver in part.drivers:
                about: Json = {"column": driver.column, "target_class": driver.target_class}
                yield StoredMetric("driver_holds", driver.verdict.holds, group=group, **about)
                fails = driver.verdict is Verdict.FAILS
                yield StoredMetric("driver_fails", fails, group=group, **about)
            for rule in part.rules:
                place: Json = {"column": by, "group": group, "rank": rule.rank}
                figures = {**check_record(rule, self), "fails": rule.verdict is Verdict.FAILS}
                for name, value in figures.items():
                    if name != "rank" and isinstance(value, int | float):
                        yield StoredMetric(name, value, target_class=rule.target_class, **place)


class BrokenRulesError(SubdiscError):
    """Some rules or drivers no longer hold. `check` has every figure."""

    def __init__(self, check: Check) -> None:
        broken = {"Rules": map(str, check.broken), "Drivers": map(repr, check.broken_drivers)}
        names = {kind: ", ".join(each) for kind, each in broken.items()}
        super().__init__(
            " ".join(f"{x} that no longer hold: {names[x]}." for x in names if names[x])
        )
        self.check = check


@plannable
@takes(READING)
def check(
    source: Any,
    *,
    run: Result | str | None = None,
    store: Store = DEFAULT_STORE,
    by: str | None = None,
    where: str | None = None,
    unit: str | None = None,
    fail_on_break: bool = False,
    name: str | None = None,
    **options: Unpack[CheckKeywords],
) -> Check:
    """Recount a result's rules, or a stored run's, on a table that has the same target.

    `by` also checks them within each value of a column, or each month of a date column.
    `where` replaces the run's filter; an empty one lifts it. `unit` replaces the run's unit.
    With `fail_on_break`, a rule or driver that no longer holds raises `BrokenRulesError`.
    The options say how to read the source. Nothing is stored until `Check.save`.
    """
    refuse_unknown_options(
        options, ("run", "store", "by", "where", "unit", "fail_on_break", "name")
    )
    reading, _ = split_options(options)
    if reading.get("only"):
        announce(Message.hint("--only has no effect on check, which recounts every rule."))
    checked = mined_run(run.run if isinstance(run, Result) else load_run(store, run))
    with new_rows(checked, source, reading, where) as labelled:
        found = with_unit_of(checked, labelled, unit)
        grouped = with_named(found.relation, by) if by else None
        found = replace(found, relation=grouped or found.relation)
        result = _checked(checked, found, by, filter_options(checked, where).where, name)
    if fail_on_break and (result.broken or result.broken_drivers):
        raise BrokenRulesError(result)
    return result


def _checked(
    run: Run, population: Population, by: str | None, where: str | None, name: str | None
) -> Check:
    rule_set, significance = run.rule_set, run.options["significance"]
    population = with_classes_of(rule_set, population)
    relation, unit = population.relation, population.unit
    missing = missing_columns(rule_set, population)
    countable = with_countable_rules(rule_set, relation)
    if missing and not countable.voters:
        raise InputError(
            f"{relation.description} lacks {_quoted(missing)}, so no rule can be checked."
        )
    labels, group = ([], None) if by is None else groups_of(population, by)
    patterns = count_patterns(countable, population, group)
    parts = [patterns, *map(patterns.of_group, range(len(labels)))]
    tests = retest(countable, population, parts[:1], significance)
    tests += retest(countable, population, parts[1:], significance, group) if labels else []
    driver_tests = retest_drivers(countable, population, significance)
    if labels:
        driver_tests += retest_drivers(countable, population, significance, group, len(labels))
    ranks = [rule.rank for rule in countable.rules]
    columns = [driver.column for driver in countable.drivers]
    overall, *groups = (
        _checked_rows(
            rule_set,
            population,
            part.everything,
            dict(zip(ranks, own, strict=True)),
            dict(zip(columns, own_drivers, strict=True)),
        )
        for part, own, own_drivers in zip(parts, tests, driver_tests, strict=True)
    )
    performance = Performance()
    if not missing:
        figures = measure(rule_set, population, run.options["target_class"], patterns).figures
        performance = Performance(*(figures[each.name] for each in fields(Performance)))
    result = Check(
        run=run,
        run_name=run.name or run.run_id,
        name=name,
        method=run.method,
        source=relation.description,
        target=rule_set.target,
        target_type=rule_set.target_type,
        target_kind=rule_set.target_kind,
        is_rate=rule_set.is_rate,
        population=relation.source_sql(population.condition),
        exact=run.exact,
        timed_out=run.timed_out,
        skipped=run.skipped,
        overall=overall,
        unit=unit.column if unit else None,
        unit_noun=unit.noun if unit else None,
        units=count_units(population) if unit else None,
        performance=performance,
        where=where,
        within=run.options.get("within_text"),
        by=by,
        groups=dict(zip(labels, groups, strict=True)),
        missing_columns=missing,
        new_categories=list(new_categories(run, population)),
        new_classes=[label for label in overall.class_counts if label not in rule_set.labels],
        absent_classes=[label for label, count in overall.class_counts.items() if not count],
        notes=[*_on_filter(where, run.options["where"]), *relation.notes, *population.notes],
    )
    result.notes += _on_differences(result)
    return result


def _checked_rows(
    rule_set: RuleSet,
    population: Population,
    everything: Sums,
    tests: Mapping[int, Retest],
    driver_tests: Mapping[str, DriverRetest],
) -> CheckedRows:
    """The rules and drivers on some rows, given their tests. One without a test lacks a column."""
    target, rules = population.target, []
    has_both_rates = bool(population.weight_unit and target.labels)
    plain = everything.unweighted()
    for rule, index in zip(rule_set.rules, rule_set.classes_under(target), strict=True):
        untested = None, Verdict.MISSING_COLUMN, float(target.estimate(everything, index))
        now, verdict, base = tests.get(rule.rank, untested)
        rate = rule.estimate.figures
        lift = rate.lift if isinstance(rate, RateFigures) else None
        mined = AsMined(rule.size, rule.estimate.value, rule_set.base(rule), rule.quality, lift)
        checked = CheckedRule(
            rank=rule.rank,
            text=rule.text,
            predicate=rule.predicate,
            target_class=rule.target_class,
            mined=mined,
            now=now,
            base=defined(base),
            unweighted_base=defined(target.estimate(plain, index)) if has_both_rates else None,
            verdict=verdict,
        )
        rules.append(checked)
    totals = everything.tally.rows.round().astype(int).tolist()
    class_counts = dict(zip(target.labels, totals, strict=False))
    drivers = (_checked_driver(each, driver_tests.get(each.column)) for each in rule_set.drivers)
    return CheckedRows(sum(totals), class_counts, tuple(rules), tuple(drivers))


def _checked_driver(driver: Driver, test: DriverRetest | None) -> CheckedDriver:
    named = driver.column, driver.target_class
    steps = tuple(
        CheckedStep(step.text, step.label, step.predicate, step.size, step.estimate.value)
        for step in driver.steps
    )
    if test is None:
        return CheckedDriver(*named, Verdict.MISSING_COLUMN, steps)
    pairs = zip(steps, test.steps, strict=True)
    steps = tuple(replace(step, size=now.size, estimate=now.estimate.value) for step, now in pairs)
    return CheckedDriver(*named, test.verdict, steps, **vars(test.test))


def _on_filter(where: str | None, mined: str | None) -> Iterator[Message]:
    if where == mined and mined:
        yield Message(
            f"Only rows where {mined} were checked, as in the run.", "--where replaces that."
        )
    elif where != mined:
        rows = f"Only rows where {where}" if where else "All rows"
        earlier = f" The run's filter was {mined}." if mined else ""
        yield Message(f"{rows} were checked.{earlier}")


def _on_differences(found: CheckFindings) -> Iterator[Message]:
    """How the new rows differ from the mined ones."""
    if found.missing_columns:
        rules, drivers = found.overall.rules, found.overall.drivers
        verdicts = [each.verdict for each in rules] + [each.verdict for each in drivers]
        unchecked, model = verdicts.count(Verdict.MISSING_COLUMN), " and drivers" * bool(drivers)
        yield Message(
            f"The data lacks {_quoted(found.missing_columns)}, so {unchecked:,} of the rules"
            f"{model} could not be checked."
        )
    for each in found.new_categories:
        values = and_more([*map(repr, each.values)], len(each.values), each.count)
        yield Message(
            f"{each.column!r} has values that mining never saw, in {each.rows:,} of the rows: "
            f"{values}. They meet no = condition, and every != condition."
        )
    if found.new_classes:
        classes = _quoted(found.new_classes)
        yield Message(f"Classes that mining never saw count as misses: {classes}.")
    if found.absent_classes:
        yield Message(f"The data has no rows of class {_quoted(found.absent_classes)}.")


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
