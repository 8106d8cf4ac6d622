"""`compare`: from a metric and two periods to the segments that account for its move."""

from dataclasses import replace
from typing import Any, Unpack

from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import CompareKeywords
from subdisc_sql.commands.result import Result
from subdisc_sql.errors import InputError
from subdisc_sql.methods.comparing.explaining import explain_move
from subdisc_sql.methods.comparing.history import explain_history
from subdisc_sql.methods.comparing.periods import open_periods
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.options import COMPARING, MINING, Comparing, Options
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import READING, split_options


@plannable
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
    and all of `after_source`. With `over`, they are found from the metric's series.
    Each option is a flag of `subdisc compare`. Nothing is stored until
    `Result.save`.
    """
    reading, others = split_options(options)
    given = checked(COMPARING, others)
    asked = Comparing(**{key: given[key] for key in given.keys() & Comparing.__annotations__})
    if asked.metric is None:
        raise InputError('Say what moved with --metric, such as "sum(revenue)" or "avg(churned)".')
    shared = {key: given[key] for key in given.keys() & MINING.keys()}
    resolved = replace(Options(derive=True, target=asked.metric, top=asked.top), **shared)
    if asked.over is None:
        if asked.every:
            raise InputError("--every says how long the periods of --over are, so give that too.")
        with open_periods(source, after_source, asked, reading) as periods:
            comparison = explain_move(periods, resolved, asked.aggregated)
    elif after_source is None and asked.before is None and asked.after is None:
        with open_source(source, reading) as relation:
            comparison = explain_history(relation, resolved, asked)
    else:
        raise InputError(
            "--over finds the periods itself: give one source, and no --before or --after."
        )
    stored = {key: value for key, value in resolved.to_dict().items() if key in COMPARING}
    return Result(
        replace(comparison, name=name, options=stored | vars(asked) | dict(comparison.options))
    )
