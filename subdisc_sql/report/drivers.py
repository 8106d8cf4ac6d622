"""A run's drivers: a line for each in a terminal, and a small chart for each in a report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from subdisc_sql.model.estimates import SurvivalFigures
from subdisc_sql.report.estimates import Bar, Estimates, Line
from subdisc_sql.report.formats import percent
from subdisc_sql.report.tables import Field, Record, Table
from subdisc_sql.report.view import Figure, Section
from subdisc_sql.results.drivers import Driver, Step
from subdisc_sql.results.rule_set import RuleSet
from subdisc_sql.text import counted, joined_with_and

_TWINS_NAMED = 3


def _explained(driver: Driver) -> float:
    """A fit stops just short of a perfect one, and those last digits mean nothing."""
    return round(driver.importance, 2) if driver.importance > 0.99 else driver.importance


_EXPLAINS = Field("rank", "Explains", percent.rough)
_LEGEND = "Explains: the share of the variation that only this driver accounts for."


def step_parts(subject: str, labels: Sequence[str], figures: Sequence[str]) -> list[str]:
    """Make "tenure: up to 6, 53%; over 6, 20%", in the pieces between which a line may break.

    After a comma, a figure with no unit would run into its label, as in "1, 213,556".
    """
    link = ", " if any("%" in each or "pts" in each for each in figures) else " -> "
    steps = [f"{label}{link}{figure}" for label, figure in zip(labels, figures, strict=True)]
    return [f"{subject}:", *(f"{each};" for each in steps[:-1]), steps[-1]]


def heading_for(estimates: Estimates, outcome: str) -> str:
    wording = estimates.wording
    driven = wording.driven.format(
        noun=wording.noun, preposition=wording.preposition, outcome=outcome
    )
    return f"What drives {driven}"


def line_record(parts: Sequence[str], heading: str, **cells: object) -> Record:
    return {"parts": parts, "text": " ".join(parts), "heading": heading, **cells}


@dataclass(frozen=True)
class DriverViews:
    """Shows the drivers of a rule set. `outcome` words the class that a driver's figures are of."""

    rule_set: RuleSet
    estimates: Estimates
    outcome: Callable[[str | None], str]

    def sentence(self) -> str:
        """Name the first driver, and the steps at its two extremes."""
        driver = self.rule_set.drivers[0]
        steps = [each for each in driver.steps if each.estimate.value is not None]
        ends = [pick(steps, key=lambda x: x.estimate.value or 0) for pick in (min, max) if steps]
        figures = self.estimates.side_by_side([each.estimate.value for each in ends])
        texts = [f"{figure} ({step.label})" for figure, step in zip(figures, ends, strict=True)]
        span = f": the {self.estimates.noun} runs from {' to '.join(texts)}" if texts else ""
        return f"{driver.subject} matters most{span}."

    def lines(self, details: bool) -> Table:
        """For a terminal: each driver's line, and remarks under it."""
        records = [each for x in self.rule_set.drivers for each in self._lines(x, details)]
        fields = [_EXPLAINS, Field("text", "Driver")]
        return Table(fields, records, group="heading", legend=[("rank", _LEGEND)])

    def table(self) -> Table:
        """For a notebook."""
        return self.lines(details=False)

    def section(self) -> Section:
        return Section(
            "What drives it",
            f"Each chart is one column, the most important first. A bar is the plain "
            f"{self.estimates.noun} of the rows in one step of it. The thin line is its margin of "
            "error, and the orange line stands for all rows. What a column explains is the share "
            "of the variation that no other driver accounts for.",
            charts="driver",
            summary=[each["text"] for each in self.table().records],
        )

    def figures(self) -> Iterator[Figure]:
        """The charts share one scale, so that their bars can be compared."""
        drivers = self.rule_set.drivers
        marks = [
            *map(self.rule_set.base, drivers),
            *(each.estimate.value for each in self.rule_set.steps),
            *(end for each in self.rule_set.steps for end in each.estimate.interval or ()),
        ]
        for number, driver in enumerate(drivers, 1):
            base = self.rule_set.base(driver)
            bars = [
                Bar(f"{x.label} ({counted(x.size, 'row')})", Line(x.estimate, base), base)
                for x in driver.steps
            ]
            title = f"{driver.subject} explains {percent.rough(_explained(driver))}"
            title += f" (rate of {self.outcome(driver.target_class)})" * self._has_several_classes
            remarks = "; ".join([*self._remarks(driver), *self._verdict(driver)])
            spec = self.estimates.bars(bars, "all rows", reach=[x for x in marks if x is not None])
            yield Figure(f"driver-{number}", f"{title}; {remarks}" if remarks else title, spec)

    @property
    def _has_several_classes(self) -> bool:
        return len({each.target_class for each in self.rule_set.drivers}) > 1

    def _lines(self, driver: Driver, details: bool) -> Iterator[Record]:
        outcome = self.outcome(driver.target_class)
        base = self.estimates.text(self.rule_set.base(driver))
        heading = f"{heading_for(self.estimates, outcome)} ({base} overall)"
        labels = [step.label for step in driver.steps]
        figures = self.estimates.side_by_side([step.estimate.value for step in driver.steps])
        parts = step_parts(driver.subject, labels, figures)
        parts += [f"({each})" for each in self._verdict(driver)]
        yield line_record(parts, heading, rank=_explained(driver))
        for remark in self._remarks(driver):
            yield line_record([remark], heading)
        for step in driver.steps if details else ():
            words = self.estimates.words(Line(step.estimate, None))
            rows = counted(step.size, "row")
            figure = f"{words['estimate']} (95% range {words['interval']}) in {rows}"
            parts = [f"{step.text}:", figure]
            if isinstance(step.estimate.figures, SurvivalFigures):
                parts.append(
                    "({events} events, {expected} expected, median {median})".format(**words)
                )
            if step.holdout_size:
                unseen = self.estimates.text(step.holdout_estimate)
                parts.append(f"(held out: {unseen} in {step.holdout_size:,})")
            yield line_record(parts, heading)

    def _remarks(self, driver: Driver) -> Iterator[str]:
        if twins := driver.twins:
            says = "says" if len(twins) == 1 else "say"
            yield f"{joined_with_and(twins, _TWINS_NAMED)} {says} nearly the same"
        if driver.is_reversed:
            yield (
                "with the other drivers held fixed, it leans the other way: "
                f"{self._highest(driver).label} is highest"
            )

    def _highest(self, driver: Driver) -> Step:
        """The step that adds most to the figure shown, in the model."""
        if driver.target_class is None:
            return max(driver.steps, key=lambda step: step.votes[0])
        own = self.rule_set.labels.index(driver.target_class)
        return max(driver.steps, key=lambda step: step.votes[own] - fmean(step.votes))

    def _verdict(self, driver: Driver) -> list[str]:
        return [f"held out: {driver.holdout_verdict}"] if driver.holdout_verdict else []
