"""Whether rules still hold on rows that played no part in finding them: a holdout, or new data."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from subdisc_sql.columns import Kind, in_words, value_text
from subdisc_sql.commands.keywords import SourceKeywords
from subdisc_sql.commands.result import Result
from subdisc_sql.counting.patterns import Patterns, count_patterns
from subdisc_sql.errors import InputError, SubdiscError
from subdisc_sql.inference.segments import Counted, Inference, infer_by_group
from subdisc_sql.inference.splits import holdout
from subdisc_sql.inference.tests import FEWEST_UNITS, holm
from subdisc_sql.inference.units import with_unit_of
from subdisc_sql.methods.evaluation.measures import Figures, measure, with_classes_of
from subdisc_sql.methods.figures.breakdown import with_breakdowns
from subdisc_sql.methods.figures.summary import recount
from subdisc_sql.methods.mining import mine_population
from subdisc_sql.methods.prediction.new_rows import (
    NewCategories,
    filter_options,
    missing_columns,
    new_categories,
    new_rows,
    with_countable_rules,
)
from subdisc_sql.model.declarations import takes
from subdisc_sql.model.options import Options
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, case, column, literal, sql, without_nan
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.rule_set import RuleSet, Run, plain
from subdisc_sql.sources.derived import with_named
from subdisc_sql.sources.options import READING, refuse_unknown_options, split_options
from subdisc_sql.sources.population import Population
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.runs import Metric, load_run, save_metrics
from subdisc_sql.targets.base import Ranges, Target, defined_interval
from subdisc_sql.text import and_more

if TYPE_CHECKING:
    import pandas as pd


_USUAL_LEVEL = 0.05


class Verdict(StrEnum):
    HOLDS = "holds"
    WEAKER = "weaker"
    FAILS = "fails"
    TOO_FEW_ROWS = "too few rows"
    NEVER_STOOD_OUT = "never stood out"
    ONE_CLASS = "one class"
    CLASS_ABSENT = "class absent"
    MISSING_COLUMN = "missing column"

    @property
    def holds(self) -> bool:
        return self in (Verdict.HOLDS, Verdict.WEAKER)


@dataclass(frozen=True)
class Retest:
    """A rule's test on new rows. The interval is survey-weighted where the rows are."""

    verdict: Verdict
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    p_adjusted: float | None = None

    def figures(self) -> dict[str, Any]:
        """The keys that a holdout and a check share."""
        tests = {"interval": self.interval, "p_value": self.p_value, "p_adjusted": self.p_adjusted}
        return tests | {"holds": self.verdict.holds, "verdict": self.verdict.value}


def inferred(
    rule_set: RuleSet, population: Population, groups: Sequence[Patterns], group: Sql | None = None
) -> list[Inference]:
    """The rules' tests and intervals on each `group` of new rows, or else on them all."""
    return infer_by_group(
        population.with_derived(rule_set.derived),
        [rule.conditions for rule in rule_set.rules],
        np.array(rule_set.classes_under(population.target), dtype=np.int64),
        [Counted(each.by_rule, each.everything) for each in groups],
        group or literal(0),
    )


def retest(
    rule_set: RuleSet,
    target: Target,
    patterns: Patterns,
    inference: Inference,
    options: Mapping[str, Any],
) -> list[Retest]:
    """Test each rule by the test that mining used, with Holm's correction for their number.

    `rule_set` has the figures that were mined, and `options` are its run's.
    """
    level = options["significance"] if 0 < options["significance"] < 1 else _USUAL_LEVEL
    covered, everything = patterns.by_rule, patterns.everything
    classes = np.array(rule_set.classes_under(target), dtype=np.int64)
    intervals = inference.intervals
    obstacles = [target.obstacle(everything, index) for index in classes.tolist()]
    p_values = np.exp(inference.log_p)
    p_values[[bool(each) for each in obstacles]] = np.nan
    adjusted = holm(np.fmin(p_values, 1))
    tests = []
    for at, (rule, index) in enumerate(zip(rule_set.rules, classes.tolist(), strict=True)):
        interval = defined_interval(intervals[at])
        if interval is None or np.isnan(p_values[at]):
            tests.append(Retest(Verdict(obstacles[at] or Verdict.TOO_FEW_ROWS), interval))
            continue
        base, sign = float(target.estimate(everything, index)), target.sign(index)
        expected = target.expected(rule_set.estimate(rule) or 0, rule_set.base(rule), base)
        halfway = base / 2 + expected / 2
        has_shrunk = sign * (interval[sign > 0] - halfway) < 0
        if adjusted[at] <= level:
            verdict = Verdict.WEAKER if has_shrunk else Verdict.HOLDS
        elif sign * (halfway - base) <= 1e-15 * abs(base):
            # A late rule of a decision list may only make sense after the rules above it.
            verdict = Verdict.NEVER_STOOD_OUT
        else:
            has_failed = has_shrunk and covered.rows[at] >= FEWEST_UNITS
            verdict = Verdict.FAILS if has_failed else Verdict.TOO_FEW_ROWS
        tests.append(Retest(verdict, interval, float(p_values[at]), float(adjusted[at])))
    return tests


def mine_with_holdout(population: Population, options: Options) -> Run:
    """The rules, their votes and their p-values come from the mining part alone.

    The plain figures are the whole population's, since a split cannot be stored as a condition
    and a stored predicate must return its `size`. The `holdout_*` extras are the unseen rows'.
    """
    with population.engine.scratch_scope():
        progress_log.info("Setting rows aside")
        seen, unseen = holdout(population, options.holdout or 0, options.seed)
        if not (seen.size and unseen.size):
            raise InputError(
                f"--holdout {options.holdout} leaves none of the {population.size:,} rows to "
                f"{'test' if seen.size else 'mine'}. Try 0.3."
            )
        run = mine_population(seen, options)
        patterns = count_patterns(run.rule_set, unseen)
        [inference] = inferred(run.rule_set, unseen, [patterns])
        rule_set = with_breakdowns(recount(population, run.rule_set), population, options)
    target, rules = population.target, []
    tests = retest(run.rule_set, target, patterns, inference, run.options)
    for at, index in enumerate(run.rule_set.classes_under(target)):
        own, rule = patterns.by_rule[at], rule_set.rules[at]
        figures = {"size": round(float(own.rows))}
        figures |= target.holdout_figures(own, patterns.everything, index, inference.intervals[at])
        figures |= tests[at].figures()
        # As a list, the interval comes back from the store unchanged.
        extras = {f"holdout_{key}": plain(value) for key, value in figures.items()}
        rules.append(replace(rule, extras={**rule.extras, **extras}))
    note = f"Mined on {seen.size:,} rows, with {unseen.size:,} held out."
    if rules:
        holding = sum(test.verdict.holds for test in tests)
        note += f" Rules that hold there: {holding:,} of {len(rules):,}."
    return replace(
        run,
        rule_set=replace(rule_set, rules=tuple(rules)),
        population=population.relation.source_sql(population.condition),
        notes=(*run.notes, note),
    )


Record = dict[str, Any]


@dataclass(frozen=True)
class Rechecked:
    """Some rows, with a record for each rule. `class_counts` is empty without classes."""

    rows: int
    class_counts: dict[str, int]
    rules: list[Record]


def recheck(
    run: Run, counted: RuleSet, target: Target, patterns: Patterns, inference: Inference
) -> Rechecked:
    """Judge the run's rules by the `patterns` of the `counted` ones. The others lack a column."""
    tests = retest(counted, target, patterns, inference, run.options)
    everything, unknown = patterns.everything, np.full(2, np.nan)
    places = {rule.rank: at for at, rule in enumerate(counted.rules)}
    totals = everything.tally.rows.round().astype(int).tolist()
    rows, records = sum(totals), []
    for rule, index in zip(run.rule_set.rules, run.rule_set.classes_under(target), strict=True):
        at = places.get(rule.rank)
        own = None if at is None else patterns.by_rule[at]
        size = None if own is None else round(float(own.rows))
        ranges = Ranges(unknown, unknown)
        if at is not None:
            ranges = Ranges(inference.intervals[at], inference.plain_intervals[at])
        figures = target.check_figures(rule.figures, own, everything, index, ranges)
        test = Retest(Verdict.MISSING_COLUMN) if at is None else tests[at]
        record: Record = {"rank": rule.rank, "text": rule.text, "predicate": rule.predicate}
        record |= {"size": size, "coverage": None if size is None else size / rows}
        # The weighted figures come last, and bring the plain interval with them.
        record |= {key: figures[key] for key in figures if not re.match("weighted_|interval", key)}
        record |= {"mined_size": rule.size, "quality": rule.quality, **test.figures(), **figures}
        records.append(record | {"mined_base": run.rule_set.base(rule)})
    return Rechecked(rows, dict(zip(target.labels, totals, strict=False)), records)


@dataclass(repr=False)
class Check(Viewable, kind="check"):
    """A `run`'s rules, recounted on the rows of a `source` that meet `where`.

    `performance` has the whole rule set's figures, unless a column is missing. `name` is the
    check's own, once it is stored.
    """

    run: Run
    source: str
    overall: Rechecked
    by: str | None
    groups: dict[str | None, Rechecked]
    performance: Figures
    missing_columns: list[str]
    new_categories: list[NewCategories]
    reading_notes: tuple[str, ...]
    name: str | None = None
    where: str | None = None

    @property
    def broken(self) -> list[int]:
        """The ranks of the rules that fail on all the rows together, or that lost a column."""
        breaks = (Verdict.FAILS, Verdict.MISSING_COLUMN)
        return [rule["rank"] for rule in self.overall.rules if rule["verdict"] in breaks]

    @property
    def new_classes(self) -> list[str]:
        """The classes that mining never saw."""
        return [each for each in self.overall.class_counts if each not in self.run.rule_set.labels]

    @property
    def absent_classes(self) -> list[str]:
        """The mined classes that have no rows here."""
        return [label for label, count in self.overall.class_counts.items() if not count]

    @property
    def notes(self) -> list[str]:
        """Sentences on how the source was read, and how it differs from the mined one."""
        return [*self._filter_note(), *self.reading_notes, *self._differences()]

    def to_dict(self) -> Record:
        """The object that `subdisc check --format json` prints."""
        run = self.run
        described: Record = plain(
            {
                "run": run.name or run.run_id,
                "name": self.name,
                "method": run.method,
                "source": self.source,
                "target": run.rule_set.target,
                "target_type": run.rule_set.target_type,
                "exact": run.exact,
                "timed_out": run.timed_out,
                "skipped": [asdict(each) for each in run.skipped],
                **vars(self.overall),
                "performance": self.performance,
                "where": self.where,
                "within": run.options.get("within_text"),
                "broken": self.broken,
                "by": self.by,
                "groups": [{"group": label, **vars(each)} for label, each in self.groups.items()],
                "missing_columns": self.missing_columns,
                "new_categories": [asdict(each) for each in self.new_categories],
                "new_classes": self.new_classes,
                "absent_classes": self.absent_classes,
                "notes": self.notes,
            }
        )
        return described

    def to_records(self) -> list[Record]:
        """One flat dictionary for each rule or, with `by`, for each group and rule."""
        if self.by is None:
            return [_flat(rule) for rule in self.overall.rules]
        groups = self.groups.items()
        return [{"group": label, **_flat(rule)} for label, each in groups for rule in each.rules]

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each rule or, with `by`, for each group and rule."""
        import pandas as pd

        return pd.DataFrame(self.to_records())

    def save(self, store: Store = DEFAULT_STORE, *, name: str | None = None) -> Self:
        """Add every figure to the store's `metrics` table."""
        self.name = save_metrics(
            store,
            "check",
            self._metrics(),
            source=self.source,
            target=self.run.rule_set.target,
            method=self.run.method,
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
        holding = sum(rule["holds"] for rule in rules)
        heading = f"{holding:,} of {len(rules):,} rules hold on {self.overall.rows:,} rows"
        return "\n".join([heading, *("{rank:>3}. {text}: {verdict}".format(**r) for r in rules)])

    def _metrics(self) -> Iterator[Metric]:
        yield from (Metric(name, value) for name, value in self.performance.items())
        parts = [(None, None, self.overall), *((self.by, *each) for each in self.groups.items())]
        for by, group, part in parts:
            for rule in part.rules:
                place: Record = {"column": by, "group": group, "rank": rule["rank"]}
                figures = {**_flat(rule), "fails": rule["verdict"] == "fails"}
                for name, value in figures.items():
                    if name != "rank" and isinstance(value, int | float):
                        yield Metric(name, value, target_class=rule.get("target_class"), **place)

    def _filter_note(self) -> Iterator[str]:
        mined = self.run.options["where"]
        if self.where == mined and mined:
            yield f"Only rows where {mined} were checked, as in the run. --where replaces that."
        elif self.where != mined:
            rows = f"Only rows where {self.where}" if self.where else "All rows"
            yield f"{rows} were checked." + (f" The run's filter was {mined}." if mined else "")

    def _differences(self) -> Iterator[str]:
        if self.missing_columns:
            unchecked = sum(rule["size"] is None for rule in self.overall.rules)
            yield (
                f"The data lacks {quoted(self.missing_columns)}, so {unchecked:,} of the rules "
                "could not be checked."
            )
        for each in self.new_categories:
            values = and_more([*map(repr, each.values)], len(each.values), each.count)
            yield (
                f"{each.column!r} has values that mining never saw, in {each.rows:,} of the rows: "
                f"{values}. "
                "They meet no = condition, and every != condition."
            )
        if self.new_classes:
            yield f"Classes that mining never saw count as misses: {quoted(self.new_classes)}."
        if self.absent_classes:
            yield f"The data has no rows of class {quoted(self.absent_classes)}."


class BrokenRulesError(SubdiscError):
    """Some rules no longer hold. `check` has every figure."""

    def __init__(self, check: Check) -> None:
        super().__init__(f"Rules that no longer hold: {', '.join(map(str, check.broken))}.")
        self.check = check


def _flat(rule: Record) -> Record:
    low, high = rule["interval"] or (None, None)
    others = {key: value for key, value in rule.items() if key not in ("interval", "mined_base")}
    # Scripts may read the columns by position, so newer ones come last.
    return others | {"interval_low": low, "interval_high": high, "mined_base": rule["mined_base"]}


def quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


_PREDICTIVE = ("accuracy", "baseline", "auc", "rmse", "baseline_rmse", "r2")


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
    **options: Unpack[SourceKeywords],
) -> Check:
    """Recount a result's rules, or a stored run's, on a table that has the same target.

    `by` also checks them within each value of a column, or each month of a date column.
    `where` replaces the run's filter; an empty one lifts it. `unit` replaces the run's unit.
    With `fail_on_break`, a rule that no longer holds raises `BrokenRulesError`.
    The options say how to read the source. Nothing is stored until `Check.save`.
    """
    refuse_unknown_options(
        options, ("run", "store", "by", "where", "unit", "fail_on_break", "name")
    )
    reading, _ = split_options(options)
    if reading.get("only"):
        progress_log.warning("--only has no effect on check, which recounts every rule.")
    checked = run.run if isinstance(run, Result) else load_run(store, run)
    checked.check_applicable()
    rule_set = checked.rule_set
    with new_rows(checked, source, reading, where) as labelled:
        found = with_unit_of(checked, labelled, unit)
        grouped = with_named(found.relation, by) if by else None
        population = with_classes_of(rule_set, replace(found, relation=grouped or found.relation))
        relation, target = population.relation, population.target
        missing = missing_columns(rule_set, population)
        counted = with_countable_rules(rule_set, relation)
        if missing and not counted.rules:
            raise InputError(
                f"{relation.description} lacks {quoted(missing)}, so no rule can be checked."
            )
        group_labels, group = ([], None) if by is None else groups_of(population, by)
        patterns = count_patterns(counted, population, group)
        [overall] = inferred(counted, population, [patterns])
        parts = [patterns.of_group(index) for index in range(len(group_labels))]
        by_group = inferred(counted, population, parts, group) if parts else []
        target_class = checked.options["target_class"]
        figures = {} if missing else measure(rule_set, population, target_class, patterns).figures
        result = Check(
            checked,
            relation.description,
            overall=recheck(checked, counted, target, patterns, overall),
            by=by,
            groups={
                label: recheck(checked, counted, target, part, inference)
                for label, part, inference in zip(group_labels, parts, by_group, strict=True)
            },
            performance={key: figures[key] for key in _PREDICTIVE if figures.get(key) is not None},
            missing_columns=missing,
            new_categories=list(new_categories(checked, population)),
            reading_notes=(*relation.notes, *population.notes),
            name=name,
            where=filter_options(checked, where).where,
        )
    if fail_on_break and result.broken:
        raise BrokenRulesError(result)
    return result


MAX_GROUPS = 1000


def groups_of(population: Population, name: str) -> tuple[list[str | None], Sql]:
    """The groups' labels in order, with None last for missing values, and each row's index."""
    by = population.relation.column(name)
    if by.kind is Kind.OTHER:
        raise InputError(f"--by cannot group by {name!r}, which holds {by.type_name} values.")
    key = without_nan(column(name), by.kind)
    if by.kind.is_temporal:
        key = _month(key, by.kind)
    query = sql(
        "SELECT DISTINCT grp FROM :rows LIMIT :limit",
        rows=population.rows(extra={"grp": key}),
        limit=MAX_GROUPS + 1,
    )
    found = [value for (value,) in population.engine.rows(query)]
    if len(found) > MAX_GROUPS:
        raise InputError(
            f"--by {name!r} gives more than {MAX_GROUPS:,} groups, which is the limit."
        )
    values = sorted(value for value in found if value is not None)
    labels: list[str | None] = [_label(value, by.kind) for value in values]
    branches = [(literal(value), literal(at)) for at, value in enumerate(values)]
    return labels + [None] * (None in found), case(branches, literal(len(values)), subject=key)


def _month(moment: Sql, kind: Kind) -> Sql:
    """The months since the year 0, in UTC. An infinite date has none."""
    # DuckDB 2.0.1 can give a wrong year for a timestamp in nanoseconds, but not for its date.
    day = sql("CAST(:x AS DATE)", x=moment)
    if kind is Kind.TIMESTAMPTZ:
        # That cast would use the session's time zone.
        day = sql(
            "CASE WHEN abs(epoch(:x)) < 1e14"
            " THEN :start + CAST(floor(epoch(:x) / 86400) AS INTEGER) END",
            x=moment,
            start=literal(date(1970, 1, 1)),
        )
    return sql("CAST(EXTRACT(YEAR FROM :x) * 12 + EXTRACT(MONTH FROM :x) - 1 AS INTEGER)", x=day)


def _label(value: Any, kind: Kind) -> str:
    if kind.is_temporal:
        return f"{value // 12:04}-{value % 12 + 1:02}"
    return in_words(value, kind) or value_text(value)
