"""A comparison as rows of the rule tables, and those rows as a comparison.

Its segments are rows of `rules`, and how they and the whole metric moved is in `figures`.
"""

from collections.abc import Sequence
from datetime import datetime

from subdisc_sql.results.comparison import (
    Comparison,
    History,
    Move,
    MovedSegment,
    Point,
    SegmentMove,
)
from subdisc_sql.results.serialise import from_json, json_object
from subdisc_sql.store.conditions import condition_rows, conditions_from
from subdisc_sql.store.provenance import (
    derived_from,
    derived_rows,
    provenance_from,
    provenance_rows,
)
from subdisc_sql.store.rows import (
    RunRows,
    figure_rows,
    figures_from,
    grouped,
    numbered,
    record_of,
    row_of,
)

# Attributes of a segment that are columns of `rules` under the same name.
_RULE_COLUMNS = (
    *("rank", "predicate", "size", "units", "coverage", "quality", "p_value", "p_adjusted"),
)


def comparison_rows(comparison: Comparison) -> RunRows:
    move, segments, history = comparison.move, comparison.segments, comparison.history
    whole, moves = json_object(move), []
    series: dict[int | None, Sequence[Point]] = {each.rank: each.series for each in segments}
    if history:
        whole |= json_object(history) | {"changed_at": history.changed_at}
        series[None], moves = history.series, whole.pop("moves")
        del whole["series"]
    return provenance_rows(comparison).adding(
        {
            "target": move.metric,
            "target_type": "move",
            "row_count": move.rows,
            "uncovered_rows": move.rest_rows,
            "n_rules": len(segments),
        },
        rules=[{name: getattr(x, name) for name in (*_RULE_COLUMNS, "text")} for x in segments],
        figures=figure_rows({None: whole, **{x.rank: x.figures for x in segments}}),
        series=[
            {"rank": rank, "period_start": _start(row["period"], history), **row}
            for rank, points in series.items()
            for row in numbered(map(row_of, points))
        ],
        moves=numbered(moves),
        **derived_rows(comparison.derived),
        **condition_rows({each.rank: each.conditions for each in segments}),
    )


def _start(period: str, history: History | None) -> datetime | None:
    return datetime.fromisoformat(period) if history and history.every else None


def comparison_from(rows: RunRows) -> Comparison:
    conditions, figures = conditions_from(rows), figures_from(rows)
    series, history = grouped(rows.of("series"), "rank"), None
    if series:
        history = from_json(
            History, figures[None] | {"series": series[None], "moves": rows.of("moves")}
        )
    segments = tuple(
        MovedSegment(
            **{name: row[name] for name in _RULE_COLUMNS},
            **vars(from_json(SegmentMove, figures[row["rank"]])),
            conditions=conditions[row["rank"]],
            series=tuple(record_of(Point, each) for each in series[row["rank"]]),
        )
        for row in rows.of("rules", "rank")
    )
    return Comparison(
        move=from_json(Move, figures[None]),
        segments=segments,
        history=history,
        derived=derived_from(rows),
        **provenance_from(rows),
    )
