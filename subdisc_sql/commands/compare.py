"""`compare`: from a metric and two periods to the segments that account for its move."""

from dataclasses import replace
from typing import Any, Unpack

from subdisc_sql.commands.keywords import CompareKeywords
from subdisc_sql.commands.result import Result
from subdisc_sql.errors import InputError
from subdisc_sql.methods.comparing.explaining import explain_move
from subdisc_sql.methods.comparing.metric import period_rows
from subdisc_sql.methods.comparing.periods import open_periods
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.options import COMPARING, MINING, Comparing, Options
from subdisc_sql.sources.options import READING, split_options


@takes(COMPARING, READING)
def compare(
    source: Any,
    after_source: Any = None,
    *,
    name: str | None = None,
    **options: Unpack[CompareKeywords],
) -> Result:
    """Say how far a metric moved between two periods, and which segments account for it.

    The periods are the rows of `source` that meet `before` and `after`, or else all of `source`
    and all of `after_source`. Each option is a flag of `subdisc compare`. Nothing is stored until
    `Result.save`.
    """
    reading, others = split_options(options)
    given = checked(COMPARING, others)
    asked = Comparing(**{key: given[key] for key in given.keys() & Comparing.__annotations__})
    if asked.metric is None:
        raise InputError('Say what moved with --metric, such as "sum(revenue)" or "avg(churned)".')
    shared = {key: given[key] for key in given.keys() & MINING.keys()}
    resolved = replace(Options(derive=True, target=asked.metric, top=asked.top), **shared)
    with open_periods(source, after_source, asked, reading) as periods:
        population, metric = period_rows(periods, resolved)
        with population.engine.scratch_scope():
            comparison = explain_move(population, metric, periods.sources, resolved)
    stored = {key: value for key, value in resolved.to_dict().items() if key in COMPARING}
    return Result(replace(comparison, name=name, options=stored | vars(asked)))
