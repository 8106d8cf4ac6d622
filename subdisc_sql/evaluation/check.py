"""Whether a stored run's rules still hold on new data."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

from subdisc_sql.counting.patterns import count_patterns
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.evaluation.groups import groups_of
from subdisc_sql.evaluation.measures import Figures, measure
from subdisc_sql.evaluation.new_rows import (
    NewCategories,
    missing_columns,
    new_categories,
    new_rows,
    with_countable_rules,
)
from subdisc_sql.evaluation.rechecked import Rechecked, Record, recheck
from subdisc_sql.evaluation.scores import with_classes_of
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.result import Result
from subdisc_sql.rules.plain import plain
from subdisc_sql.rules.run import Run
from subdisc_sql.sources.options import SourceOptions, split_options
from subdisc_sql.store.location import DEFAULT_STORE, Store
from subdisc_sql.store.metrics import Metric, save_metrics
from subdisc_sql.store.reading import load_run

if TYPE_CHECKING:
    import pandas as pd

_PREDICTIVE = ("accuracy", "baseline", "auc", "rmse", "baseline_rmse", "r2")


@dataclass(repr=False)
class Check(Viewable):
    """`run` is the run that was checked, and `name` the check's own name once it is stored.

    `performance` has the whole rule set's figures, unless a column is missing.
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

    @property
    def new_classes(self) -> list[str]:
        return [each for each in self.overall.class_counts if each not in self.run.rule_set.labels]

    @property
    def absent_classes(self) -> list[str]:
        return [label for label, count in self.overall.class_counts.items() if not count]

    @property
    def notes(self) -> list[str]:
        return [*self.reading_notes, *self._differences()]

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
                "target_type": run.options["target_type"],
                "exact": run.exact,
                "timed_out": run.timed_out,
                "skipped": [asdict(each) for each in run.skipped],
                **vars(self.overall),
                "performance": self.performance,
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
            options={"by": self.by},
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

    def _differences(self) -> Iterator[str]:
        if self.missing_columns:
            unchecked = sum(rule["size"] is None for rule in self.overall.rules)
            yield (
                f"The data lacks {_listed(self.missing_columns)}, so {unchecked:,} of the rules "
                "could not be checked."
            )
        for each in self.new_categories:
            more = each.count - len(each.values)
            yield (
                f"{each.column!r} has values that mining never saw, in {each.rows:,} of the rows: "
                f"{_listed(each.values)}{f' and {more:,} more' if more else ''}. "
                "They meet no = condition, and every != condition."
            )
        if self.new_classes:
            yield f"Classes that mining never saw count as misses: {_listed(self.new_classes)}."
        if self.absent_classes:
            yield f"The data has no rows of class {_listed(self.absent_classes)}."


def check(
    source: Any,
    *,
    run: Result | str | None = None,
    store: Store = DEFAULT_STORE,
    by: str | None = None,
    name: str | None = None,
    **options: Any,
) -> Check:
    """Recount a result's rules, or a stored run's, on a table that has the same target.

    `by` also checks them within each value of a column, or each month of a date column.
    The options say how to read the source. Nothing is stored until `Check.save`.
    """
    reading, others = split_options(options)
    for option in others:
        raise unknown("option", option, sorted(SourceOptions.__optional_keys__))
    checked = run.run if isinstance(run, Result) else load_run(store, run)
    rule_set = checked.rule_set
    with new_rows(checked, source, reading) as found:
        population = with_classes_of(rule_set, found)
        relation, labels = population.relation, population.target.labels
        missing = missing_columns(rule_set, population)
        counted = with_countable_rules(rule_set, relation)
        if missing and not counted.rules:
            raise InputError(
                f"{relation.description} lacks {_listed(missing)}, so no rule can be checked."
            )
        group_labels, group = ([], None) if by is None else groups_of(population, by)
        patterns = count_patterns(counted, population, group)
        target_class = checked.options["target_class"]
        figures = {} if missing else measure(rule_set, population, target_class, patterns).figures
        return Check(
            checked,
            relation.description,
            overall=recheck(checked, counted, patterns, labels),
            by=by,
            groups={
                label: recheck(checked, counted, patterns.of_group(index), labels)
                for index, label in enumerate(group_labels)
            },
            performance={key: figures[key] for key in _PREDICTIVE if figures.get(key) is not None},
            missing_columns=missing,
            new_categories=list(new_categories(checked, population)),
            reading_notes=(*relation.notes, *population.notes),
            name=name,
        )


def _flat(rule: Record) -> Record:
    low, high = rule["interval"] or (None, None)
    others = {key: value for key, value in rule.items() if key != "interval"}
    return others | {"interval_low": low, "interval_high": high}


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(map(repr, names))
