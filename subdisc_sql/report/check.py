"""A check, in sentences, tables and charts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from subdisc_sql.report.charts import MOST_BARS
from subdisc_sql.report.check_groups import InGroup, drift_chart, group_noun, line_now, named_groups
from subdisc_sql.report.drivers import heading_for, line_record, step_parts
from subdisc_sql.report.estimates import (
    Bar,
    Estimates,
    outcome_text,
    rows_of_units,
    stored_rule_text,
    units_field,
)
from subdisc_sql.report.formats import thousandths, whole
from subdisc_sql.report.measures import MEASURES, SCALES
from subdisc_sql.report.tables import RANK, RULE, VERDICT, VERDICTS, Field, Table, by_luck
from subdisc_sql.report.view import (
    Block,
    Figure,
    Page,
    Paragraph,
    Section,
    Tile,
    View,
    counted_rows,
)
from subdisc_sql.results.check import CheckedDriver, CheckedRule, CheckFindings
from subdisc_sql.results.evaluation import Measure
from subdisc_sql.results.segment import Verdict
from subdisc_sql.targets.registry import wording_of
from subdisc_sql.text import and_more

_LISTED = 10
_SAME_ROWS = "These are the rows that were mined, so this is no test: check the run on other rows."


class CheckView(View):
    def __init__(self, check: CheckFindings) -> None:
        self.check, self.notes, self.by = check, check.notes, check.by or ""
        self.rules, self.drivers = check.overall.rules, check.overall.drivers
        self.csv_keys = () if self.rules else ("rank", "text", "holds")
        if self.drivers and not self.rules:
            self.beyond_csv = f"{' '.join(self._on_drivers())} --format json has the figures."
        usual = self.rules[0].mined.base if self.rules else None
        self.estimates = Estimates(wording_of(check.target_type, check.is_rate), usual or 0)
        self._rarest_first = sorted(self.rules, key=lambda rule: rule.mined.base or 0)
        self._groups: dict[int, list[InGroup]] = {rule.rank: [] for rule in self.rules}
        self._names, self._noun = named_groups(self.by, check.groups), group_noun(check.groups)
        for label, name in self._names.items():
            for rule in check.groups[label].rules:
                self._groups[rule.rank].append(InGroup(name, rule))

    def sentences(self) -> list[str]:
        """How many rules hold, then any that fail within a group, and the same for drivers."""
        same = [_SAME_ROWS] if self.check.is_of_mined_rows else []
        if not self.drivers:
            return [*same, *self._on_rules()]
        return [*same, *(self._on_rules() if self.rules else ()), *self._on_drivers()]

    def _on_drivers(self) -> Iterator[str]:
        check, drivers = self.check, self.drivers
        subject, verb = _how_many([each.verdict for each in drivers], "driver")
        rows = rows_of_units(check.overall.rows, check.units, check.unit_noun)
        yield f"{subject} {verb}." if self.rules else f"{subject} {verb} on {rows}."
        if failing := [x.column for at, x in enumerate(drivers) if self._driver_failures(at)]:
            within = f"within at least one {self._noun} of {self.by}"
            yield f"Drivers that fail {within}: {_listed(failing)}."

    def _on_rules(self) -> list[str]:
        check, rules = self.check, self.rules
        if not rules:
            return ["The run has no rules to check."]
        rows = rows_of_units(check.overall.rows, check.units, check.unit_noun)
        if all(rule.verdict is Verdict.TOO_FEW_ROWS for rule in rules):
            return [f"The {rows} cannot tell whether the rules hold."]
        subject, verb = _how_many([rule.verdict for rule in rules], "rule")
        outcome, *others = set(map(self._outcome, rules))
        found = [f"{subject} for {check.target if others else outcome} {verb} on {rows}."]
        # A rule can hold over all rows and yet have stopped working in the latest months.
        if ranks := sorted(rule.rank for rule in rules if self._failures(rule)):
            fail = f"Rule {ranks[0]} fails" if len(ranks) == 1 else f"Rules {_listed(ranks)} fail"
            within = f"within at least one {self._noun} of {self.by}"
            return [*found, f"{fail} {within}: {_listed(self._failing())}."]
        return found + ([f"None fails within a {self._noun} of {self.by}."] if check.groups else [])

    def _failing(self) -> list[str]:
        """The groups in which some rule fails."""
        by_group = zip(*self._groups.values(), strict=True)
        return [own[0].label for own in by_group if any(each.fails for each in own)]

    def table(self) -> Table:
        """The rarest class first."""
        records = [
            self._record(rule) | {"failed_in": _listed(self._failures(rule)) or None}
            for rule in self._rarest_first
        ]
        failed_in = Field(
            "failed_in", "Fails in", meaning=f"the {self._noun}s of {self.by} where it fails"
        )
        fields = [RANK, RULE, *self._figure_fields(), failed_in]
        return Table(fields, self.estimates.gauged(records), group="heading")

    def blocks(self, details: bool = False) -> Iterator[Block]:
        yield Paragraph(self.sentences(), "bold")
        if not (self.rules or self.drivers):
            return
        yield Paragraph([self._summary()])
        if self.drivers:
            yield self._driver_lines()
        fields, records = self._figure_fields(), [*map(self._record, self.rules)]
        sizes, figures = ("size", "units"), ("estimate", "lift")
        for heading, own in Table([], records, group="heading").groups().items():
            table = Table([RANK, RULE, *fields], own, heading).filled()
            yield table.only("rank", "text", *sizes, "was", *figures, "verdict")
        for rule in self.rules:
            if rule.now and rule.now.size and (groups := self._group_records(rule)):
                title = f"Rule {rule.rank}: {rule.text}"
                table = Table([Field("group", self.by), *fields], groups, title).filled()
                yield table.only("group", *sizes, *figures, "p_adjusted", "verdict")
        parts = (self.check.overall, *self.check.groups.values())
        seen = {rule.verdict.value for part in parts for rule in part.rules}
        seen |= {each.verdict.value for each in self.drivers}
        legend = [f"{key.capitalize()}: {text}." for key, text in VERDICTS.items() if key in seen]
        yield Paragraph(["Was: the figure when mined.", *legend], "dim")

    def page(self) -> Page:
        check, table = self.check, self.table()
        by_rule = [
            each | {"heading": f"Rule {rule.rank}: {rule.text} → {self._outcome(rule)}"}
            for rule in self._rarest_first
            for each in self._group_records(rule)
        ]
        fields = [Field("group", self.by), *self._figure_fields()]
        groups = Table(fields, self.estimates.gauged(by_rule), group="heading")
        sections = [
            Section(
                "The rules, recounted",
                "These rules were mined earlier. Each was counted again on these rows, and tested "
                "for whether it still stands out.",
                table,
                "rules",
            ),
            Section(
                "The drivers, recounted",
                "A driver holds if the step that stood out most when it was mined still does.",
                self._driver_table(),
                "drivers",
            ),
            Section(
                f"Drift by {self.by}",
                "Each dot is a rule within one group, with its margin of error. Where it fails, it "
                "is a red cross on a red band; where the rows cannot tell, it is grey. An orange "
                "dash is all rows of the group, and the dashed line is the rule when it was mined.",
                charts="drift",
            ),
            Section(f"Each rule by {self.by}", table=groups, id="groups"),
            Section(
                "Now and then",
                "A bar is the rule on these rows, and is pale where the rule does not hold.",
                charts="rules",
            ),
            counted_rows("rule", check.population),
        ]
        facts = {"Target": check.target, "Run checked": check.run_name, "Method": check.method}
        title, (headline, *lead) = "Do the rules still hold in {source}?", self.sentences()
        if limits := [each for each in (check.within, check.where) if each]:
            lead.append(f"Only these rows were used: {' AND '.join(limits)}.")
        return Page(title, headline, sections, [check.source], facts, lead, list(self._tiles()))

    def figures(self) -> Iterator[Figure]:
        counted = (rule for rule in self._rarest_first if line_now(rule).estimate.value is not None)
        shown, has_classes = [*counted][:MOST_BARS], len(set(map(self._outcome, self.rules))) > 1

        def caption(rule: CheckedRule) -> str:
            return f"{rule.rank}. {rule.text}" + f" → {self._outcome(rule)}" * has_classes

        if bars := [
            Bar(caption(x), line_now(x), x.mined.estimate, not x.verdict.holds) for x in shown
        ]:
            title = f"The {self.estimates.noun} of the first rules, now and when mined"
            yield Figure("rules", title, self.estimates.bars(bars, "when mined"))
        for rule in shown if self.check.groups else ():
            failures = _listed(self._failures(rule))
            title = f"Rule {caption(rule)}" + (f" (fails in {failures})" if failures else "")
            yield Figure(
                f"drift-{rule.rank}",
                title,
                drift_chart(rule, self._groups[rule.rank], self.estimates),
            )

    def _driver_lines(self) -> Table:
        """For a terminal: each driver's verdict and steps, with each figure as it was beside it."""
        records = []
        for at, driver in enumerate(self.drivers):
            steps = driver.steps
            now = self.estimates.side_by_side([step.estimate for step in steps])
            then = self.estimates.side_by_side([step.mined_estimate for step in steps])
            figures = [f"{new} (was {old})" for new, old in zip(now, then, strict=True)]
            parts = step_parts(driver.column, [step.label for step in steps], figures)
            heading = heading_for(self.estimates, self._outcome(driver))
            records.append(line_record(parts, heading, rank=driver.verdict.value))
            if failures := self._driver_failures(at):
                records.append(line_record([f"fails in {_listed(failures)}"], heading))
        return Table([Field("rank", "Verdict"), Field("text", "Driver")], records, group="heading")

    def _driver_table(self) -> Table:
        """For a report: a row for each step, under its driver's verdict."""
        records = []
        for at, driver in enumerate(self.drivers):
            heading = f"{driver.column} → {self._outcome(driver)}: {driver.verdict}"
            if failures := self._driver_failures(at):
                heading += f"; fails in {_listed(failures)}"
            records += [vars(step) | {"heading": heading} for step in driver.steps]
        fields = [
            Field("label", "Step"),
            Field("size", "Rows", whole),
            self.estimates.field("mined_estimate", "When mined"),
            self.estimates.field("estimate", f"{self.estimates.noun.capitalize()} now"),
        ]
        return Table(fields, records, group="heading")

    def _driver_failures(self, place: int) -> list[str]:
        groups = self.check.groups
        verdicts = {name: groups[x].drivers[place].verdict for x, name in self._names.items()}
        return [name for name, verdict in verdicts.items() if verdict is Verdict.FAILS]

    def _outcome(self, rule: CheckedRule | CheckedDriver) -> str:
        return outcome_text(self.check.target, self.check.target_kind, rule.target_class)

    def _record(self, rule: CheckedRule) -> dict[str, Any]:
        wording, figure = self.estimates.wording, self.estimates.figure
        heading = outcome = self._outcome(rule)
        if rule.base is not None:
            heading += f": {wording.base_noun or wording.noun} {figure(rule.base)}"
            heading += "" if rule.mined.base is None else f", was {figure(rule.mined.base)}"
        return self.estimates.record(line_now(rule)) | {
            "rank": rule.rank,
            **stored_rule_text(rule.text),
            "predicate": rule.predicate,
            "outcome": outcome,
            "heading": heading,
            "was": rule.mined.estimate,
            "p_adjusted": rule.now.test.p_adjusted if rule.now else None,
            "verdict": rule.verdict.value,
        }

    def _group_records(self, rule: CheckedRule) -> list[dict[str, Any]]:
        return [
            self._record(each.rule)
            | {"group": each.label, "group_order": at, "is_flagged": each.fails}
            for at, each in enumerate(self._groups[rule.rank])
        ]

    def _figure_fields(self) -> list[Field]:
        was = "the figure when the rule was mined"
        return [
            Field("size", "Rows", whole, "the checked rows that meet every condition of the rule"),
            *units_field(self.check.unit_noun),
            self.estimates.field("was", "Was", was, plain="When mined"),
            *(
                replace(each, plain=f"{each.heading} now") if each.key == "estimate" else each
                for each in self.estimates.fields()
            ),
            by_luck("make it stand out so far"),
            VERDICT,
        ]

    def _failures(self, rule: CheckedRule) -> list[str]:
        return [each.label for each in self._groups[rule.rank] if each.fails]

    def _scores(self) -> Iterator[tuple[Measure, str]]:
        """The one figure that sums up how well the rules predict together, if there is one."""
        for measure in map(Measure, SCALES):
            if (value := getattr(self.check.performance, measure)) is not None:
                yield measure, thousandths(value)

    def _summary(self) -> str:
        check, verdicts = self.check, Counter(rule.verdict for rule in self.rules)
        verdicts.update(each.verdict for each in self.drivers)
        model = "drivers and rules" if self.drivers else "rules"
        tally = ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items())
        together = [
            f"Together the {model} have {MEASURES[measure].heading} {text}."
            for measure, text in self._scores()
        ]
        filters = (("within", check.within), ("where", check.where))
        limits = "".join(f" {word} {condition}" for word, condition in filters if condition)
        return " ".join([f"Run {check.run_name!r} on {check.source}{limits} ({tally}).", *together])

    def _tiles(self) -> Iterator[Tile]:
        if self.rules:
            yield from self._rule_tiles()
        if drivers := self.drivers:
            answer = f"{sum(each.verdict.holds for each in drivers):,} of {len(drivers):,}"
            broken = _listed(self.check.broken_drivers)
            yield Tile("How many drivers still hold?", answer, broken and f"broken: {broken}")
        for measure, text in self._scores() if self.rules or drivers else ():
            yield Tile("How well do they predict together?", text, SCALES[measure])

    def _rule_tiles(self) -> Iterator[Tile]:
        verdicts = Counter(rule.verdict for rule in self.rules if rule.verdict is not Verdict.HOLDS)
        holding = sum(rule.verdict.holds for rule in self.rules)
        others = ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items())
        yield Tile("How many rules still hold?", f"{holding:,} of {len(self.rules):,}", others)
        broken = [rule.rank for rule in self.rules if rule.verdict is Verdict.FAILS]
        answer = f"Rule{'s' * (len(broken) > 1)} {_listed(broken)}" if broken else "None"
        yield Tile("Which have stopped working?", answer, "over all these rows")
        if self.check.groups:
            failing = self._failing()
            answer = f"{len(failing):,} of {len(self.check.groups):,}"
            yield Tile(f"In how many {self._noun}s does one fail?", answer, _listed(failing))


def _how_many(verdicts: Sequence[Verdict], noun: str) -> tuple[str, str]:
    """A subject and its verb, such as "2 of 3 rules" and "hold"."""
    holding, total = sum(each.holds for each in verdicts), len(verdicts)
    if total == 1:
        return f"The one {noun}", "holds" if holding else "does not hold"
    part = {0: "None of the", total: "All"}.get(holding, f"{holding:,} of")
    return f"{part} {total:,} {noun}s", "hold" if holding > 1 else "holds"


def _listed(items: Sequence[object]) -> str:
    return and_more([*map(str, items)], _LISTED)
