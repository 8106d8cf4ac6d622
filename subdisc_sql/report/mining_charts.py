"""The charts of a run's rules. A target's `Wording.charts` chooses among the `DRAWERS`."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from subdisc_sql.arrays import upper_hull
from subdisc_sql.model.estimates import CurvePoint
from subdisc_sql.report import charts
from subdisc_sql.report.charts import ACCENT, GREY, INK, MOST_BARS, WARM, amount, layer, name
from subdisc_sql.report.estimates import Bar, Estimates, Line, ListedRule
from subdisc_sql.report.formats import percent, whole
from subdisc_sql.report.tables import Record
from subdisc_sql.report.view import Figure, Section
from subdisc_sql.results.audit import TermShape
from subdisc_sql.results.rule_set import Rule, RuleSet

_MOST_PANELS = 6
_MOST_POINTS = 500
_RULES_TAKEN_APART = 4
_HEIGHT = 320
_CURVE_COLOURS = [INK, *charts.PALETTE[:5]]
_MOST_CURVES = len(_CURVE_COLOURS) - 1

SECTIONS = (
    Section(
        "How long until the event",
        "Each line is the share of a rule's rows that have not had the event yet. The lower it "
        "runs, the sooner the event comes. Rows count for as long as they were followed. "
        "Statisticians call these Kaplan-Meier curves.",
        charts="survival",
    ),
    Section(
        "The first rules side by side",
        "The further a bar ends from the orange line, the more the segment stands out. The thin "
        "line is its margin of error.",
        charts="rules",
    ),
    Section(
        "The segments side by side",
        "The square is a segment's figure, and the line through it is its margin of error. The "
        "orange mark stands for all rows. Statisticians call this a forest plot.",
        charts="forest",
    ),
    Section(
        "Large segments against extreme ones",
        "A rule lies further right the more rows it picks. The orange line stands for all rows.",
        charts="means",
    ),
    Section(
        "How the rules overlap",
        "Each row shows how much of one of the first rules also falls under each of the others. "
        "Two rules that are dark in both directions tell the same story.",
        charts="overlap",
    ),
    Section(
        "What each rule catches, and at what cost",
        "A rule lies higher the more of the outcome it picks, and further left the fewer other "
        "rows it picks. The blue line joins the best trade-offs, and the dashed line is picking "
        "at random. Statisticians call this ROC space.",
        charts="roc",
    ),
    Section(
        "What the words mean",
        "A fuzzy rule uses words in place of cut points. Each line shows how far a word fits each "
        "value of a column.",
        charts="terms",
    ),
)

# Takes the rule set, its rules in the order of the table, and their formats.
Drawer = Callable[[RuleSet, Sequence[ListedRule], Estimates], Iterator[Figure]]


def mining_figures(
    rule_set: RuleSet, listed: Sequence[ListedRule], estimates: Estimates
) -> Iterator[Figure]:
    for family in (*rule_set.wording.charts, "overlap", "conditions", "terms") if listed else ():
        yield from DRAWERS[family](rule_set, listed, estimates)


def _rules(_: RuleSet, listed: Sequence[ListedRule], estimates: Estimates) -> Iterator[Figure]:
    """The first group of the table, which the headline is about."""
    shown = _first_group(listed)[:MOST_BARS]
    outcome, *others = dict.fromkeys(each.outcome for each in shown)
    bars = [_bar(each, f" → {each.outcome}" if others else "") for each in shown]
    subject = "each rule's outcome" if others else outcome
    title = f"The {estimates.noun} of {subject}, by rule"
    yield Figure("rules", title, estimates.bars(bars, "all rows"))


def _first_group(listed: Sequence[ListedRule]) -> list[ListedRule]:
    return [each for each in listed if each.heading == listed[0].heading]


def _bar(listed: ListedRule, ending: str = "") -> Bar:
    return Bar(f"{listed.rule.rank}. {listed.rule.brief}{ending}", listed.line, listed.base)


def _forest(
    rule_set: RuleSet, listed: Sequence[ListedRule], estimates: Estimates
) -> Iterator[Figure]:
    bars = [*map(_bar, listed[:MOST_BARS])]
    if overall := rule_set.overall:
        bars.append(Bar("All rows", Line(overall, overall.value), overall.value))
    title = f"The {estimates.noun} in each segment, with its margin of error"
    yield Figure("forest", title, estimates.bars(bars, "all rows", as_points=True))


def _survival(rule_set: RuleSet, listed: Sequence[ListedRule], _: Estimates) -> Iterator[Figure]:
    curves = {"All rows": rule_set.curve}
    curves |= {f"{x.rule.rank}. {x.rule.brief}": x.rule.curve for x in listed[:_MOST_CURVES]}
    start = CurvePoint(0, 0, 0, 1)
    points = [
        {"rows": charts.label(title), "x": each.duration, "y": each.survival, "at": at}
        for title, curve in curves.items()
        for at, each in enumerate((start, *curve))
    ]
    legend = {"columns": 1, "labelLimit": 300}
    lines = layer(
        points,
        "line",
        {"interpolate": "step-after", "strokeWidth": 2},
        x=amount("x", "Time"),
        y=amount("y", "No event yet", **charts.axis_for(percent)),
        color=name("rows", sort=None, title=None, legend=legend, scale={"range": _CURVE_COLOURS}),
        order=amount("at"),
    )
    yield Figure("survival", f"Survival over {rule_set.target}", charts.chart(lines))


def _roc(rule_set: RuleSet, listed: Sequence[ListedRule], _: Estimates) -> Iterator[Figure]:
    outcomes = list(dict.fromkeys(each.outcome for each in listed))
    for at, outcome in enumerate(outcomes[:_MOST_PANELS], 1):
        rules = [each.rule for each in listed if each.outcome == outcome]
        title = f"Hits against false alarms for {outcome}"
        if len(rules) > _MOST_POINTS:
            title += f" (the first {_MOST_POINTS} rules, and the best trade-offs)"
        yield Figure(f"roc-{at}", title, _roc_space(rules, rule_set))


def _roc_space(rules: Sequence[Rule], rule_set: RuleSet) -> charts.Spec:
    in_class = rule_set.class_named(rules[0].target_class or "").count
    others = max(rule_set.rows - in_class, 1)
    places = [
        ((rule.size - (rule.positives or 0)) / others, (rule.positives or 0) / max(in_class, 1))
        for rule in rules
    ]
    hull = [(x, y) for x, y in upper_hull(np.array(places)).tolist()]
    points = [
        _point(rule, *place, ACCENT if place in hull else GREY)
        for at, (rule, place) in enumerate(zip(rules, places, strict=True))
        if at < _MOST_POINTS or place in hull
    ]
    # Small segments would crowd into one corner of the whole square.
    ends = np.clip(np.max(places, axis=0) * 1.2, 0.01, 1).tolist()
    axes = charts.roc_axes("Other rows picked", "Rows with the outcome picked", ends)
    outline = ({"x": x, "y": y, "at": at} for at, (x, y) in enumerate(hull))
    line = {"color": ACCENT, "strokeWidth": 1.5, "clip": True}
    return charts.chart(
        charts.chance_line(axes),
        layer(outline, "line", line, **axes, order=amount("at")),
        *charts.numbered_points(points, axes, _HEIGHT),
    )


def _means(
    rule_set: RuleSet, listed: Sequence[ListedRule], estimates: Estimates
) -> Iterator[Figure]:
    rules = [each.rule for each in listed[:_MOST_POINTS]]
    shown = [(x, x.estimate.value) for x in rules if x.estimate.value is not None]
    points = [_point(rule, rule.coverage, value, ACCENT) for rule, value in shown]
    base, noun = listed[0].base, estimates.noun
    low, high = (pick([base, *(value for _, value in shown)]) for pick in (min, max))
    margin, widest = (high - low) / 10 or 1, max((rule.coverage for rule, _ in shown), default=1)
    across = {"domain": [0, min(widest * 1.2, 1)], "nice": False}
    up = {"domain": [low - margin, high + margin], "nice": False, "zero": False}
    height = amount("y", noun.capitalize(), scale=up, **charts.axis_for(estimates.figure))
    axes = {
        "x": amount("x", "Share of all rows", scale=across, **charts.axis_for(percent)),
        "y": height,
    }
    overall = layer([{"y": base}], "rule", {"color": WARM, "strokeWidth": 2}, y=height)
    spec = charts.chart(overall, *charts.numbered_points(points, axes, _HEIGHT))
    yield Figure("means", f"Each rule's size against its {noun} of {rule_set.target}", spec)


def _point(rule: Rule, x: float, y: float, colour: str) -> Record:
    about = {"rank": rule.rank, "rule": charts.label(rule.brief), "rows": whole(rule.size)}
    return {"x": x, "y": y, "colour": colour, **about}


def _overlap(rule_set: RuleSet, listed: Sequence[ListedRule], _: Estimates) -> Iterator[Figure]:
    counted = [rule for at, rule in enumerate(rule_set.rules) if len(rule.shared_rows) == at]
    leading = {each.rule.rank for each in _first_group(listed)}
    places = [at for at, rule in enumerate(counted) if rule.rank in leading][:MOST_BARS]
    if len(places) < 2:
        return

    def cell(row: int, other: int) -> Record:
        shared = counted[max(row, other)].shared_rows[min(row, other)]
        share = shared / max(counted[row].size, 1)
        ranks = {"rule": counted[row].rank, "other": counted[other].rank}
        about = f"{whole(shared)} rows, {percent(share)} of rule {counted[row].rank}"
        return {**ranks, "share": share, "shared": about, "colour": "white" if share > 0.7 else INK}

    cells = [cell(a, b) for a in places for b in places if a != b]
    axis = {"labelAngle": 0, "orient": "top"}
    grid = {
        "x": name("other", type="ordinal", title="Also under rule", axis=axis),
        "y": name("rule", type="ordinal", title="Rows of rule"),
        "tooltip": charts.tooltip("rule", "other", "shared"),
    }
    shades = {"domain": [0, 1], "range": ["#f1f5fb", ACCENT], "interpolate": "rgb"}
    fill = amount("share", scale=shades, legend=None)
    # Where cells are narrow, the figures lose their percent sign and keep their size.
    text = {"expr": f"round(100 * datum.share) + (width > {40 * len(places)} ? '%' : '')"}
    spec = charts.chart(
        layer(cells, "rect", {"stroke": "white", "strokeWidth": 2}, **grid, fill=fill),
        layer(cells, "text", {"text": text, "fontSize": 11}, **grid, color=charts.OWN_COLOUR),
        height=min(64 * len(places), _HEIGHT),
    )
    yield Figure("overlap", "Percent of each rule's rows that another rule also picks", spec)


def _conditions(_: RuleSet, listed: Sequence[ListedRule], estimates: Estimates) -> Iterator[Figure]:
    for each in [each for each in listed if each.without_each()][:_RULES_TAKEN_APART]:
        bars = [
            bar._replace(label=f"{bar.label} ({whole(bar.line.size or 0)} rows)")
            for bar in each.without_each()
        ]
        title = f"What each condition adds to rule {each.rule.rank}: {each.rule.brief}"
        yield Figure(f"conditions-{each.rule.rank}", title, estimates.bars(bars, "all rows"))


def _terms(rule_set: RuleSet, *_: object) -> Iterator[Figure]:
    used = dict.fromkeys(each.column for rule in rule_set.rules for each in rule.conditions)
    shapes: dict[str, list[TermShape]] = {}
    for each in rule_set.terms:
        if each.column in used and (term := each.term) and term.peak is not None:
            shape = TermShape(term.label, term.left, term.peak, term.right)
            shapes.setdefault(each.column, []).append(shape)
    for at, (column, terms) in enumerate(list(shapes.items())[:MOST_BARS], 1):
        yield Figure(f"terms-{at}", f"The words for {column}", charts.term_chart(terms))


DRAWERS: dict[str, Drawer] = {
    "rules": _rules,
    "forest": _forest,
    "survival": _survival,
    "roc": _roc,
    "means": _means,
    "overlap": _overlap,
    "conditions": _conditions,
    "terms": _terms,
}
