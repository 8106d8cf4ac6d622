"""An evaluation, in sentences, tables and charts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from subdisc_sql.report import charts
from subdisc_sql.report.formats import (
    NumberFormat,
    number,
    p_value,
    percent,
    points,
    tenths,
    thousandths,
    whole,
)
from subdisc_sql.report.measures import MEASURES, SCALES
from subdisc_sql.report.tables import VERDICT, Cells, Field, Record, Table
from subdisc_sql.report.view import Block, Figure, Page, Paragraph, Section, View
from subdisc_sql.results.evaluation import (
    EvaluationResult,
    Measure,
    MethodComparison,
    MethodResult,
    MethodSummary,
)
from subdisc_sql.text import counted

_SCORES = tuple(map(Measure, SCALES))

_METHOD, _MEASURE = Field("method", "Method"), Field("measure", "Measure")
_AT_A_GLANCE = (
    Measure.AUC,
    Measure.ACCURACY,
    Measure.R2,
    Measure.RMSE,
    Measure.CONCORDANCE,
    Measure.PINBALL_SKILL,
    Measure.N_RULES,
    Measure.COVERAGE,
)
_MAIN = (
    *(Measure.AUC, Measure.ACCURACY, Measure.BASELINE),
    *(Measure.R2, Measure.RMSE, Measure.BASELINE_RMSE),
    *(Measure.CONCORDANCE, Measure.PINBALL_SKILL),
    *(Measure.N_RULES, Measure.CONDITIONS, Measure.COVERAGE),
)
_LEVEL = 0.05
_MOST_CLASSES_SHOWN = 12
_MOST_CURVE_CHARTS = 24


_Scored = MethodResult | MethodSummary


def _extent(scored: _Scored, figure: Callable[[float], str]) -> str:
    """How large a method's model is, on average."""
    drivers = scored.figures[Measure.N_DRIVERS]
    rules = f"{figure(scored.figures.n_rules)} rules"
    return f"{figure(drivers)} drivers and {rules}" if drivers else rules


class EvaluationView(View):
    def __init__(self, evaluation: EvaluationResult) -> None:
        self.evaluation, self.notes = evaluation, evaluation.notes
        self.results, self.summary = evaluation.results, evaluation.summary
        self.comparisons, self.folds = evaluation.comparisons, evaluation.folds
        self.datasets: dict[str, list[MethodResult]] = {}
        for each in self.results:
            self.datasets.setdefault(each.dataset, []).append(each)
        self.skipped = list({x.column: x for one in self.results for x in one.skipped}.values())
        # The measure to choose a winner by, if one applies to all.
        shared = (
            measure
            for measure in _SCORES
            if all(each.figures[measure] is not None for each in self.summary)
        )
        self.main = next(shared, None)

    def sentences(self) -> list[str]:
        """Name the winner and any doubt about it, then the test."""
        if not (main := self.main):
            return [self._how_tested()]
        best, title = self._best(main), MEASURES[main].heading
        reaches = f"has the best {title}," if len(self.summary) > 1 else f"reaches {title}"
        found = f"{best.method} {reaches} {_text(best, main)}, with {_extent(best, tenths)}."
        return [found, *self._lead(), self._how_tested()]

    def _lead(self) -> Iterator[str]:
        """Whether the winner is surely ahead of the runner-up."""
        for lead in (each for each in self.evaluation.leads if each.measure is self.main):
            start = f"Its lead over {lead.against}"
            if not (lead.wins or lead.losses):
                yield f"It ties with {lead.against}."
            elif lead.p_value is None:
                yield f"{start} may be noise: one test table cannot tell."
            else:
                test = "paired t-test" if lead.over == "datasets" else "corrected paired t-test"
                verdict = "is more than noise" if _is_real(lead) else "may be noise"
                p = f"p = {p_value(lead.p_value)}".replace("= <", "< ")
                yield f"{start} {verdict} ({test} over the {self._units}, {p})."

    def table(self) -> Table:
        data: Cells[MethodResult] = {Field("dataset", "Data"): lambda each: each.dataset}
        cells = _main_cells(self.results)
        return Table.of(self.results, {**(data if len(self.datasets) > 1 else {}), **cells})

    def blocks(self, details: bool = False) -> Iterator[Block]:
        measures = _measure_table if details else _at_a_glance
        yield Paragraph(self.sentences(), "bold")
        for name, results in self.datasets.items():
            yield Paragraph([f"{name}: {_scope(results[0], 'RMSE')}"])
            yield measures(results)
            for result in results if details or len(self.results) == 1 else ():
                yield from _confusion(result)
        if len(self.datasets) > 1:
            title = f"Means over the {len(self.datasets)} data sets"
            yield replace(measures(self.summary), title=title)
        shown = [each for each in self.comparisons if details or each.measure in _AT_A_GLANCE]
        if any(each.p_value is not None for each in shown):
            yield self._wins(shown)
        spread = "; ± is the standard deviation" if self.folds else ""
        legend = [f"Figures are from unseen rows{spread}."] + [
            f"{MEASURES[measure].heading}: {MEASURES[measure].meaning}."
            for measure in (*_SCORES, Measure.COVERAGE)
            if any(each.figures[measure] is not None for each in self.results)
        ]
        legend += ["Fewer rules count as a win."] if self.comparisons and self.folds else []
        yield Paragraph(legend + ([] if details else ["--details shows every measure."]), "dim")

    def page(self) -> Page:
        is_several = len(self.datasets) > 1
        means = Table.of(self.summary if is_several else (), _main_cells(self.results))
        spread = f" The thin line spans one standard deviation each way, over the {self._units}."
        sections = [
            Section("Means over the data sets", table=means, id="summary"),
            Section("The methods", table=self.table(), id="results"),
            Section(
                "Are the differences more than noise?",
                f"Each method is set against {self.summary[0].method} on the same "
                f"{self._units}. A difference counts as real if luck would give it less than once "
                "in 20 times, so among many comparisons a few may pass by luck.",
                self._comparison_table(),
                "comparisons",
            ),
            Section(
                "Side by side",
                "Longer is better." + (spread if is_several or self.folds else ""),
                charts="methods",
            ),
            Section(
                "What each method catches, and at what cost",
                "Pick rows in the order of their predicted probability, and the curve shows how "
                "much of the class is picked for each share of the other rows. Nearer the top left "
                "is better, and the dashed line is picking at random. Statisticians call it a ROC "
                "curve; the ranking score is the area under it.",
                charts="roc",
            ),
        ]
        for at, (name, results) in enumerate(self.datasets.items(), 1):
            spread = " The figure after ± is the standard deviation over the folds."
            sections.append(
                Section(
                    "Every measure" + (f" in {name}" if is_several else ""),
                    _scope(results[0], "a typical error of") + (spread if self.folds else ""),
                    _measure_table(results, in_plain_words=True),
                    f"measures-{at}",
                )
            )
        where = counted(len(self.datasets), "data set") if is_several else "{source}"
        return Page(
            f"How well rules predict in {where}",
            self._headline(),
            sections,
            [each.source for each in self.results],
            {"Test": self._how_tested()},
            [*self._noise(), "Every figure comes from rows that the method did not learn from."],
        )

    def figures(self) -> Iterator[Figure]:
        is_several = len(self.datasets) > 1
        results: Sequence[_Scored] = self.summary if is_several else self.results
        for measure in (*_SCORES, Measure.ACCURACY):
            if measured := [each for each in results if each.figures[measure] is not None]:
                title = f"{MEASURES[measure].label} of each method"
                yield Figure(f"methods-{measure}", title, _method_bars(measured, measure))
        curves = [(name, x, own) for name, own in self.datasets.items() for x in _drawn(own[0])]
        for at, (name, label, own) in enumerate(curves[:_MOST_CURVE_CHARTS], 1):
            title = f"Hits against false alarms for {own[0].target} = {label}"
            yield Figure(
                f"roc-{at}", title + (f" in {name}" if is_several else ""), _curves(own, label)
            )

    @property
    def _units(self) -> str:
        return "data sets" if len(self.datasets) > 1 else "folds" if self.folds else "test rows"

    def _best(self, measure: Measure) -> MethodSummary:
        return max(self.summary, key=lambda each: (each.figures[measure], -each.figures.n_rules))

    def _how_tested(self) -> str:
        if not self.folds:
            return "Tested on a separate table."
        repeats = self.evaluation.repeats
        return (
            f"{self.folds}-fold cross-validation{f', {repeats} times over' if repeats > 1 else ''}."
        )

    def _headline(self) -> str:
        if not (main := self.main):
            return f"The methods were tested on {counted(len(self.datasets), 'data set')}."
        best = self._best(main)
        verb = "scores highest:" if len(self.summary) > 1 else "scores"
        extent = _extent(best, lambda count: number(round(count, 1)))
        found = f"{best.method} {verb} {_text(best, main)} with {extent}"
        return " ".join([f"{found}, where {SCALES[main]}.", *self._lead()])

    def _noise(self) -> Iterator[str]:
        """Say whether each method differs from the first by more than noise."""
        for each in self.comparisons:
            if each.measure is self.main:
                if each.p_value is None:
                    verdict = "one test cannot tell whether that is more than noise"
                else:
                    verdict = "that is more than noise" if _is_real(each) else "that may be noise"
                gap = thousandths(abs(each.difference))
                side = "above" if each.difference > 0 else "below"
                yield f"{each.method} scores {gap} {side} {each.against}: {verdict}."

    def _comparison_table(self) -> Table:
        won = f"the {self._units} where it did better; fewer rules win"
        luck = "how often luck alone would give so large a difference (a paired t-test)"
        return Table.of(
            [each for measure in _MAIN for each in self.comparisons if each.measure is measure],
            {
                _MEASURE: lambda each: MEASURES[each.measure].label,
                Field("gap", "Difference", str): _difference,
                Field("wins", "Won", whole, won): lambda each: each.wins,
                Field("losses", "Lost", whole): lambda each: each.losses,
                Field("draws", "Drawn", whole): lambda each: each.draws,
                Field("p_value", "p", p_value, luck, plain="Chance by luck"): lambda x: x.p_value,
                VERDICT: _verdict,
            },
            unlisted=lambda each: {
                "gap_order": each.difference,
                "heading": f"{each.method} against {each.against}",
            },
            group="heading",
        )

    def _wins(self, comparisons: Sequence[MethodComparison]) -> Table:
        cells: dict[str, dict[str, str]] = {}
        for each in comparisons:
            cell = f"{each.wins}-{each.losses}-{each.draws}"
            if each.p_value is not None:
                cell += f" {p_value(each.p_value):>6}"
            cells.setdefault(each.measure, {})[each.method] = cell
        methods = dict.fromkeys(each.method for each in comparisons)
        return Table(
            [_MEASURE, *(Field(method, method, str) for method in methods)],
            [{"measure": MEASURES[key].heading, **cells[key]} for key in MEASURES if key in cells],
            f"Against {comparisons[0].against}: {self._units} won-lost-drawn, "
            "and the paired p-value",
        )


def _is_real(comparison: MethodComparison) -> bool:
    return comparison.p_value is not None and comparison.p_value <= _LEVEL


def _verdict(comparison: MethodComparison) -> str:
    if not _is_real(comparison):
        return "cannot tell" if comparison.p_value is None else "may be noise"
    is_gain = (comparison.difference < 0) == (comparison.measure is Measure.N_RULES)
    return "better" if is_gain else "worse"


def _difference(comparison: MethodComparison) -> str:
    figure = _format(comparison.measure)
    return (points if figure.is_share else replace(figure, is_signed=True))(comparison.difference)


def _format(measure: Measure) -> NumberFormat:
    figure = MEASURES[measure].figure
    return figure if isinstance(figure, NumberFormat) else number


def _text(result: _Scored, measure: Measure) -> str:
    return _format(measure)(result.figures[measure] or 0)


def _value(result: _Scored, measure: Measure) -> float | None:
    return result.figures[measure]


def _with_drivers(measures: Sequence[Measure], results: Sequence[_Scored]) -> list[Measure]:
    """Put the number of drivers before that of rules, if a method has any."""
    at = measures.index(Measure.N_RULES)
    has_drivers = any(each.figures[Measure.N_DRIVERS] for each in results)
    return [*measures[:at], *[Measure.N_DRIVERS] * has_drivers, *measures[at:]]


def _main_cells(results: Sequence[_Scored]) -> Cells[_Scored]:
    figures = {MEASURES[x]: partial(_value, measure=x) for x in _with_drivers(_MAIN, results)}
    return {_METHOD: lambda each: each.method, **figures}


def _scope(result: MethodResult, error_name: str) -> str:
    """Say what was predicted in one source, and how well that goes without rules."""
    scope = f"{result.target} in {counted(result.rows, 'row')}."
    if (accuracy := result.figures[Measure.BASELINE]) is not None:
        return f"{scope} Always predicting the commonest class gets {percent(accuracy)}."
    if (error := result.figures[Measure.BASELINE_RMSE]) is not None:
        return f"{scope} Always predicting the mean has {error_name} {number(error)}."
    return scope


def _with_spread(result: _Scored, measure: Measure, among: Sequence[_Scored]) -> str | None:
    """A measure's mean and any standard deviation, with the decimals of all those it is among."""
    mean, deviation = result.figures[measure], result.figures.deviations.get(measure)
    figure = _format(measure).fitted(each.figures[measure] for each in among)
    if mean is None:
        return None
    spread = "" if deviation is None else f" ±{replace(figure, unit='')(deviation)}"
    return figure(mean) + spread


def _at_a_glance(results: Sequence[_Scored]) -> Table:
    figures = {
        Field(measure, MEASURES[measure].heading, str): partial(
            _with_spread, measure=measure, among=results
        )
        for measure in _with_drivers(_AT_A_GLANCE, results)
    }
    return Table.of(results, {_METHOD: lambda each: each.method, **figures}).filled()


def _measure_table(results: Sequence[_Scored], *, in_plain_words: bool = False) -> Table:
    """A row for each measure, and a column for each method."""
    records = [
        {"measure": field.label if in_plain_words else field.heading}
        | {"meaning": field.meaning if in_plain_words else None}
        | {each.method: _with_spread(each, Measure(key), results) for each in results}
        for key, field in MEASURES.items()
        if any(each.figures[Measure(key)] is not None for each in results)
    ]
    methods = [Field(each.method, each.method, str) for each in results]
    return Table([_MEASURE, *methods, Field("meaning", "Meaning")], records).filled()


def _confusion(result: MethodResult) -> Iterator[Block]:
    labels = result.classes
    if result.confusion and len(labels) <= _MOST_CLASSES_SHOWN:
        rows = "weighted rows" if result.weight else "rows"
        yield Paragraph([f"What {result.method} predicted for the {rows} of each class"])
        fields = [Field(str(at), label, whole) for at, label in enumerate(labels)]
        records = [
            {"actual": label} | {str(at): cell for at, cell in enumerate(predicted)}
            for label, predicted in zip(labels, result.confusion, strict=True)
        ]
        yield Table([Field("actual", "Actual"), *fields], records)


def _method_bars(results: Sequence[_Scored], measure: Measure) -> charts.Spec:
    def bar(result: _Scored) -> Record:
        value, spread = result.figures[measure] or 0.0, result.figures.deviations.get(measure)
        without_rules = {Measure.AUC: 0.5, Measure.CONCORDANCE: 0.5}
        without_rules |= {Measure.R2: 0, Measure.PINBALL_SKILL: 0}
        return {
            "label": f"{result.method} ({_extent(result, tenths)})",
            "value": value,
            "figure": _text(result, measure),
            "interval": spread and (value - spread, value + spread),
            "mark": without_rules.get(measure, result.figures[Measure.BASELINE]),
        }

    best_first = sorted(results, key=lambda each: -(each.figures[measure] or 0))
    axis = {"format": "%" if measure is Measure.ACCURACY else "~f"}
    return charts.labelled_bars(list(map(bar, best_first)), "Orange: without rules", axis=axis)


def _drawn(result: MethodResult) -> list[str]:
    """The classes to draw a curve for. Two have mirrored curves, so the rarer stands for both."""
    if len(result.classes) != 2:
        return list(result.roc)
    sizes = dict(zip(result.classes, map(sum, result.confusion or ()), strict=True))
    return sorted(result.roc, key=lambda name: sizes[name])[:1]


def _curves(results: Sequence[MethodResult], label: str) -> charts.Spec:
    axes = charts.roc_axes("Other rows picked", "Rows of the class picked")
    points = [
        {"method": each.method, "x": x, "y": y, "at": at}
        for each in results
        for at, (x, y) in enumerate(each.roc.get(label, ()))
    ]
    order = {"color": charts.name("method", sort=None, title=None), "order": charts.amount("at")}
    lines = charts.layer(points, "line", {"strokeWidth": 2}, **axes, **order)
    return charts.chart(charts.chance_line(axes), lines, height=340)
