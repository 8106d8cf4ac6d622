"""A comparison as rows of the rule tables, and those rows as a comparison.

Its segments are rows of `rules`, and how they and the whole metric moved is in `figures`.
"""

from subdisc_sql.results.comparison import Comparison, Move, MovedSegment, SegmentMove
from subdisc_sql.results.serialise import from_json, json_object
from subdisc_sql.store.conditions import condition_rows, conditions_from
from subdisc_sql.store.rows import (
    RunRows,
    derived_from,
    derived_rows,
    figure_rows,
    figures_from,
    provenance_from,
    provenance_rows,
)

# Attributes of a segment that are columns of `rules` under the same name.
_RULE_COLUMNS = (
    *("rank", "predicate", "size", "units", "coverage", "quality", "p_value", "p_adjusted"),
)


def comparison_rows(comparison: Comparison) -> RunRows:
    move, segments = comparison.move, comparison.segments
    return provenance_rows(comparison).adding(
        {
            "target": move.metric,
            "target_type": "move",
            "row_count": move.rows,
            "uncovered_rows": move.rest_rows,
            "n_rules": len(segments),
        },
        rules=[{name: getattr(x, name) for name in (*_RULE_COLUMNS, "text")} for x in segments],
        figures=figure_rows({None: json_object(move), **{x.rank: x.figures for x in segments}}),
        **derived_rows(comparison.derived),
        **condition_rows({each.rank: each.conditions for each in segments}),
    )


def comparison_from(rows: RunRows) -> Comparison:
    conditions, figures = conditions_from(rows), figures_from(rows)
    segments = tuple(
        MovedSegment(
            **{name: row[name] for name in _RULE_COLUMNS},
            **vars(from_json(SegmentMove, figures[row["rank"]])),
            conditions=conditions[row["rank"]],
        )
        for row in rows.of("rules", "rank")
    )
    return Comparison(
        move=from_json(Move, figures[None]),
        segments=segments,
        derived=derived_from(rows),
        **provenance_from(rows),
    )
