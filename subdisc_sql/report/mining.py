"""A run's rules, in sentences and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import PurePath
from typing import Any

from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.model.declarations import flag
from subdisc_sql.model.methods import METHODS
from subdisc_sql.report.estimates import (
    Estimates,
    RunView,
    outcome_text,
    prefixed,
    rows_of_units,
    rule_text,
    units_field,
    without_each,
)
from subdisc_sql.report.mining_charts import SECTIONS, mining_figures
from subdisc_sql.report.tables import (
    RANK,
    RULE,
    Field,
    Record,
    Table,
    by_luck,
    number,
    percent,
    whole,
)
from subdisc_sql.report.view import Block, Figure, Page, Paragraph, Section, Tile, spans
from subdisc_sql.results.rule_set import Combine, Rule, Run
from subdisc_sql.text import counted

# The thresholds that can empty a result, in the order in which to loosen them.
_THRESHOLDS = ("min_confidence", "min_support", "min_size")
# The prefixes of `Rule.extras` that hold a second set of figures, and what to call each.
_OTHER_COUNTS = {"fuzzy_": "by degree", "holdout_": "held out"}
_NOT_SETTINGS = ("target", "target_type", "method", "within", "within_sql")
_SIZE = Field("size", "Rows", whole, "all rows that meet every condition of the rule")
_OF_A_LIST = (
    Field("decides", "Decides", whole, "the rows that reach the rule and match it"),
    Field("chance", "Chance", percent, "how sure the list is of the outcome for those rows"),
)
_OF_A_SET = (
    Field("new_rows", "New", whole, "the rows that no earlier rule covers", plain="New rows"),
    by_luck("give so strong a rule, among all those tried"),
)
_LIST_LEGEND = (
    "Read from the top: the first rule that matches a row decides its class.",
    "Decides: the rows that reach the rule and match it. Chance: how sure it is then.",
    "Rows, Rate and Lift count all rows that match the rule, wherever it stands.",
)
_CAUTION = (
    "A rule says where an outcome is concentrated, not what causes it. Rules also look a little "
    "better on the rows that they were found in than they will on new ones. To list a rule's "
    "rows, put its SQL after WHERE, together with this condition for the rows that were counted:"
)


class MiningView(RunView):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.rule_set, self.wording = run.rule_set, run.rule_set.wording
        self.estimates = Estimates(self.wording)
        self.is_list = run.rule_set.combine is Combine.FIRST

    @cached_property
    def records(self) -> list[Record]:
        """The rules in the order of every output: a list as it is, or the rarest class first."""
        rules = list(self.rule_set.rules)
        if not self.is_list:
            places = {each.label: (each.count, at) for at, each in enumerate(self.rule_set.classes)}
            rules.sort(key=lambda rule: places.get(rule.target_class or "", (0, 0)))
        return [self._record(rule) for rule in rules]

    def sentences(self) -> list[str]:
        rule_set, weight = self.rule_set, self.run.options.get("weight")
        is_given = self.run.kind == "measure"
        how = ("as given" if is_given else self.run.method) + (
            f", weighted by {weight}" if weight else ""
        )
        rows = rows_of_units(rule_set.rows, self.run.units, self.run.unit_noun)
        scope = f"for {rule_set.target} in {rows} ({how})"
        found = counted(len(rule_set.rules), "rule")
        if not rule_set.rules:
            return [f"Found no rules {scope}.", *self._overall(), self._what_to_try()]
        if self.is_list:
            return [f"Found a decision list of {found} {scope}."]
        first = self.records[0]
        picked = f"Rule {first['rank']} picks {counted(first['size'], 'row')}"
        return [
            f"{'Measured' if is_given else 'Found'} {found} {scope}.",
            *self._overall(),
            picked + (self.wording.finding.format(**self._words(first)) if first["size"] else "."),
        ]

    def table(self) -> Table:
        figure = self.estimates.figure
        held_out = "the same figure on rows that mining never saw, which is the one to quote"
        fields = [
            RANK,
            RULE,
            *([Field("outcome", "Outcome"), *_OF_A_LIST] if self.is_list else ()),
            _SIZE,
            *units_field(self.run.unit_noun),
            *self.estimates.fields(),
            *(() if self.is_list else _OF_A_SET),
            Field("by_degree", "By degree", figure, "the same when rows count as far as they fit"),
            Field("held_out", "Held out", figure, held_out, plain="On unseen rows"),
            Field("holdout_verdict", "Verdict", style="verdict"),
        ]
        groups = Table(fields, self.records, group="heading").groups().values()
        gauged = [each for own in groups for each in self.estimates.gauged(own)]
        return Table(fields, gauged, group="heading")

    def blocks(self, details: bool = False) -> Iterator[Block]:
        if not self.records:
            found, *advice = self.sentences()
            yield from (Paragraph([found], "bold"), Paragraph(advice))
            return
        yield Paragraph(self.sentences(), "bold")
        lines = [
            {**line, "heading": record["heading"], "text": " ".join(line["parts"])}
            for record in self.records
            for line in self._lines(record, details)
        ]
        hidden = {"outcome", "gauge", "by_degree", "held_out", "holdout_verdict"}
        hidden |= {"interval"} if self.is_list else set()
        fields = [each for each in self.table().fields if each.key not in hidden]
        yield Table(fields, lines, group="heading").filled()
        yield Paragraph(self._legend(), "dim")

    def figures(self) -> Iterator[Figure]:
        return mining_figures(self.rule_set, self.records, self.estimates)

    def page(self) -> Page:
        run, title = self.run, f"Rules for {self.rule_set.target} in {{source}}"
        facts = {
            "Target": self.rule_set.target,
            "Method": run.method,
            "Search": "none: the rules were given"
            if run.kind == "measure"
            else "exact: no heuristic cut it short"
            if run.exact
            else "heuristic: a better rule may exist",
            "Run": run.name,
            "Mined": f"{run.created_at:%Y-%m-%d %H:%M %Z}",
            **self._settings(),
        }
        if not self.records:
            found, *advice = self.sentences()
            return Page(title, found, [], [run.source], facts, advice)
        first, table = self.records[0], self.table()
        headline = [("Where ", "")]
        for condition in first["conditions"]:
            headline += [(condition, "condition"), (" AND ", "and")]
        finding = self.wording.headline if first["size"] else "there are no rows."
        headline[-1:] = spans(f", {finding}", **self._words(first))
        lead = self._overall()
        if first["held_out"] is not None:
            held_out = self.estimates.figure(first["held_out"])
            lead.append(f"On rows that mining never saw, the figure is {held_out}.")
        opened = [{**each, **self._opened(each)} for each in table.records]
        sections = [
            Section(
                "The decision list" if self.is_list else "The rules",
                " ".join(self._introduction()),
                Table(table.fields, opened, group=table.group),
                "rules",
            ),
            *SECTIONS,
            Section("Before you act on it", _CAUTION, sql=run.population),
        ]
        return Page(title, headline, sections, [run.source], facts, lead, list(self._tiles(first)))

    def _record(self, rule: Rule) -> Record:
        rule_set, key = self.rule_set, self.wording.key
        record = self.estimates.record(rule.figures, rule_set.base(rule))
        record |= {
            "rule": rule,
            **rule_text(rule),
            "outcome": self._outcome(rule.target_class),
            "held_out": record.get(f"holdout_{key}"),
            "by_degree": record.get(f"fuzzy_{key}") if rule.has_degrees else None,
        }
        if not self.is_list:
            rows = counted(self._class_rows(rule), "row")
            return record | {
                "heading": self.wording.heading.format(**self._words(record), rows=rows)
            }
        rates = ", ".join(f"{each.label} ({percent(each.share)})" for each in rule_set.classes)
        vote = rule.votes[rule_set.labels.index(rule.target_class or "")]
        return record | {
            "heading": f"Base rates of {rule_set.target}: {rates}",
            "decides": rule.new_rows or 0,
            "chance": vote / (sum(rule.votes) or 1),
        }

    def _outcome(self, label: str | None = None) -> str:
        label = self.run.options.get("target_class") if label is None else label
        return outcome_text(self.rule_set.target, label)

    def _overall(self) -> list[str]:
        """The figure over all rows, where it is a finding by itself."""
        if self.wording.overall is None:
            return []
        record = self.estimates.record(self.rule_set.figures, None) | {"outcome": self._outcome()}
        return [self.wording.overall.format(**self._words(record))]

    def _class_rows(self, rule: Rule) -> int:
        counts = {each.label: each.count for each in self.rule_set.classes}
        return counts.get(rule.target_class or "", self.rule_set.rows)

    def _words(self, record: Record) -> dict[str, str]:
        """What the templates of the wording take."""
        fields = [*self.estimates.fields(), Field("base", "", self.estimates.figure)]
        texts = {each.key: each.text(record) or "undefined" for each in fields if each.figure}
        options = {name: str(value) for name, value in self.run.options.items()}
        return {**options, **texts, "outcome": record["outcome"], "noun": self.wording.noun}

    def _what_to_try(self) -> str:
        """Why a run may have found nothing, and the flags that widen the search."""
        options = self.run.options
        if self.run.timed_out:
            return "The time limit ran out first. Raise --time-limit, or lower --depth."
        strict = [flag(name) for name in _THRESHOLDS if options.get(name)]
        ideas = [f"a lower {' or '.join(strict)}"] if strict else []
        ideas.append(f"--depth {options['depth'] + 1} for longer rules")
        if not options["raw"]:
            ideas.append("--method top-k --raw for the best candidates, significant or not")
        reason = "met the thresholds" if strict or options["raw"] else "stands out from chance"
        return f"No segment {reason}. Try {'; or '.join(ideas)}."

    # In a terminal

    def _lines(self, record: Record, details: bool) -> Iterator[Record]:
        """A rule and the remarks on it. In a decision list, the default rule follows the last."""
        parts = list(record["parts"])
        if self.is_list:
            parts[0] = f"{'IF' if record is self.records[0] else 'ELSE IF'} {parts[0]}"
            parts.append(f"THEN {record['outcome']}")
        yield {**record, "parts": parts}
        for parts, figures in self._remarks(record["rule"], details):
            yield {**self.estimates.record(figures, record["base"]), "parts": parts}
        if self.is_list and record is self.records[-1]:
            default = self.rule_set.default_class
            yield {
                "rank": "",
                "parts": [f"ELSE {outcome_text(self.rule_set.target, default.label)}"],
                "decides": self.rule_set.uncovered_rows,
                "chance": default.default_share,
            }

    def _remarks(self, rule: Rule, details: bool) -> Iterator[tuple[list[str], Record]]:
        key = self.wording.key
        for prefix, title in _OTHER_COUNTS.items():
            figures = prefixed(rule.extras, prefix)
            if figures and (prefix != "fuzzy_" or rule.has_degrees):
                yield [title + (f": {figures['verdict']}" if "verdict" in figures else "")], figures
        if details and "weighted_size" in rule.extras:
            yield [f"the weights add up to {number(rule.extras['weighted_size'])}"], {}
            if f"weighted_{key}" in rule.extras:
                yield ["unweighted"], {key: rule.figures[key]}
        for each in rule.contributions if details and len(rule.contributions) > 1 else ():
            yield [f"without {each.text}"], {"size": each.size_without, key: each.rate_without}
        for spelling in rule.spellings if details else rule.spellings[:1]:
            overlap = (
                "same rows" if spelling.overlap == 1 else f"{percent(spelling.overlap)} overlap"
            )
            yield [f"also: {spelling.text}", f"({overlap})"], {}

    def _legend(self) -> Sequence[str]:
        if self.is_list:
            return _LIST_LEGEND
        meanings = [
            self.wording.legend,
            "95% range: the margin of sampling error. New: rows that no rule above covers.",
            "Adj. p: how often luck would give so strong a rule, among all those tried.",
        ]
        if any(rule.has_degrees for rule in self.rule_set.rules):
            meanings.append(
                "A row matches a term if it fits over half; 'by degree' counts it in part."
            )
        return meanings

    # In a report

    def _tiles(self, first: Record) -> Iterator[Tile]:
        rule, rows, figure = first["rule"], self.rule_set.rows, self.estimates.figure
        question = self.wording.base_question.format(**self._words(first))
        yield Tile(question, figure(first["base"]), f"over {counted(rows, 'row')}")
        share = f"{percent(rule.size / rows)} of all rows"
        if rule.positives and "weighted_size" not in first:
            caught = percent(rule.positives / self._class_rows(rule))
            share += f", and {caught} of those with {first['outcome']}"
        yield Tile("How large is this segment?", counted(rule.size, "row"), share)
        words = self._words(first)
        for each in self.wording.columns:
            if each.question and first.get(each.key) is not None:
                detail = f"{words['estimate']} against {words['base']}"
                yield Tile(each.question, words[each.key], detail)
        if (p := rule.p_adjusted) is not None:
            answer = "Very unlikely" if p < 0.001 else "Unlikely" if p < 0.05 else "It could"
            odds = "under 1 in 1,000" if p < 0.001 else f"up to {percent(min(p, 1))} of"
            yield Tile("Could it be a fluke?", answer, f"luck gives this in {odds} searches")

    def _introduction(self) -> Iterator[str]:
        rule_set = self.rule_set
        if self.is_list:
            yield "Read in the order of the numbers: the first rule that a row matches decides."
            if rule_set.uncovered_rows:
                default = rule_set.default_class
                yield (
                    f"The {counted(rule_set.uncovered_rows, 'row')} that match none get "
                    f"{outcome_text(rule_set.target, default.label)}, "
                    f"with a chance of {percent(default.default_share)}."
                )
        elif self.run.kind == "measure":
            yield "These rules were given, not searched for."
        else:
            outcome, *others = dict.fromkeys(each["outcome"] for each in self.records)
            direction = self.run.options.get("direction", "high").replace("both", "high or low")
            outcome = "the outcome of its group" if others else outcome
            yield self.wording.purpose.format(
                noun=self.wording.noun, outcome=outcome, direction=direction
            )
        if weight := self.run.options.get("weight"):
            yield f"Rates and means are weighted by {weight}."
        if any(rule.has_degrees for rule in rule_set.rules):
            yield "A row matches a word such as “high” if the word fits it by more than half."
        yield "Open a rule to see why it stands."

    def _opened(self, record: Record) -> Record:
        """Why a rule stands: a panel of bars for each column, and one without each condition."""
        rule: Rule = record["rule"]
        noun = self.wording.noun
        panels: dict[str, list[dict[str, Any]]] = {}
        others = ", where the other conditions hold" if len(record["conditions"]) > 1 else ""
        for part in rule.breakdown:
            title = f"The {noun} by {part.column}{others}"
            panels.setdefault(title, []).append(asdict(part))
        panels[f"The {noun} without each condition"] = without_each(record)
        # One scale for all of a rule's bars, so that they can be compared.
        bars = [{**bar, "base": record["base"], "panel": t} for t in panels for bar in panels[t]]
        estimate, gauge, *_ = self.estimates.fields()
        fields = [Field("label", "Rows where"), gauge, estimate, _SIZE]
        return {
            "panels": Table(fields, self.estimates.gauged(bars), group="panel"),
            "remarks": [
                *([f"In full: {rule.text}"] if rule.text != rule.brief else []),
                *(
                    ("The" if x.overlap == 1 else f"{percent(x.overlap)} the")
                    + f" same rows: {x.text}"
                    for x in rule.spellings
                ),
            ],
        }

    def _settings(self) -> dict[str, Any]:
        """The options that differ from the method's defaults."""
        method = {"method": self.run.method} if self.run.method in METHODS else {}
        usual, settings = resolve_options(method).to_dict(), {}
        for name, value in self.run.options.items():
            if value != usual.get(name) and name not in _NOT_SETTINGS:
                shown = ", ".join(map(str, value)) if isinstance(value, list) else value
                shown = ("yes" if value else "no") if isinstance(value, bool) else shown
                label = name.replace("_", " ").capitalize()
                settings[label] = PurePath(shown).name if name.endswith("_file") else shown
        return settings
