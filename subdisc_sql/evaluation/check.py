"""Whether a stored run's rules still hold on new data."""

from typing import Any

from subdisc_sql.counting.patterns import count_patterns
from subdisc_sql.errors import InputError
from subdisc_sql.evaluation.checked import Check, quoted
from subdisc_sql.evaluation.groups import groups_of
from subdisc_sql.evaluation.measures import measure
from subdisc_sql.evaluation.new_rows import (
    missing_columns,
    new_categories,
    new_rows,
    with_countable_rules,
)
from subdisc_sql.evaluation.rechecked import recheck
from subdisc_sql.evaluation.scores import with_classes_of
from subdisc_sql.result import Result
from subdisc_sql.sources.options import refuse_unknown_options, split_options
from subdisc_sql.store.location import DEFAULT_STORE, Store
from subdisc_sql.store.reading import load_run

__all__ = ["Check", "check"]

_PREDICTIVE = ("accuracy", "baseline", "auc", "rmse", "baseline_rmse", "r2")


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
    refuse_unknown_options(options, ("run", "store", "by", "name"))
    reading, _ = split_options(options)
    checked = run.run if isinstance(run, Result) else load_run(store, run)
    rule_set = checked.rule_set
    with new_rows(checked, source, reading) as found:
        population = with_classes_of(rule_set, found)
        relation, labels = population.relation, population.target.labels
        missing = missing_columns(rule_set, population)
        counted = with_countable_rules(rule_set, relation)
        if missing and not counted.rules:
            raise InputError(
                f"{relation.description} lacks {quoted(missing)}, so no rule can be checked."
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
