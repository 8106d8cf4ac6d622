"""A run's drivers and rules, in sentences and tables."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.model.declarations import flag
from subdisc_sql.model.estimates import Estimate
from subdisc_sql.model.messages import Message
from subdisc_sql.model.methods import METHODS
from subdisc_sql.report.drivers import DriverViews
from subdisc_sql.report.estimates import (
    Estimates,
    Line,
    ListedRule,
    clause_texts,
    outcome_text,
    rows_of_units,
    rule_text,
    surely_opposes,
    text_parts,
    units_field,
)
from subdisc_sql.report.formats import number, percent, whole
from subdisc_sql.report.mining_charts import SECTIONS, mining_figures
from subdisc_sql.report.tables import RANK, RULE, VERDICT, Field, Record, Table, by_luck
from subdisc_sql.report.view import (
    Block,
    Figure,
    Page,
    Paragraph,
    Section,
    Tile,
    View,
    counted_rows,
    spans,
)
from subdisc_sql.results.rule_set import Combine, Rule, RuleSet, Run
from subdisc_sql.results.run_keys import first_columns
from subdisc_sql.text import counted

_NOT_SETTINGS = ("target", "target_type", "method", "within", "within_sql")
_SIZE = Field("size", "Rows", whole, "all rows that meet every condition of the rule")
_OF_A_LIST = (
    Field("decides", "Decides", whole, "the rows that reach the rule and match it"),
    Field("chance", "Chance", percent, "how sure the list is of the outcome for those rows"),
)
_NEW = Field("new_rows", "New", whole, "the rows that no earlier rule covers", plain="New rows")
_CAUGHT = Field(
    "caught",
    "Caught",
    percent,
    "the share of the whole outcome that lies in this rule and those above it",
    plain="Caught so far",
)
_BY_LUCK = by_luck("give so strong a rule, among all those tried")
_EVERYONE_ELSE = "Everyone else"
_LIST_LEGEND = (
    "Read from the top: the first rule that matches a row decides its class.",
    "Decides: the rows that reach the rule and match it. Chance: how sure it is then.",
    "Rows, Rate and Lift count all rows that match the rule, wherever it stands.",
)
_CAUTION = (
    "A rule says where an outcome is concentrated, not what causes it. Rules also look a little "
    "better on the rows that they were found in than they will on new ones."
)


def _usual_effect(rule_set: RuleSet) -> float:
    """The overall effect, or the first rule's if the sign of that is in doubt."""
    overall = rule_set.overall or Estimate(None)
    is_sure = surely_opposes(overall, -(overall.value or 0))
    return (overall if is_sure or not rule_set.rules else rule_set.rules[0].estimate).value or 0


class MiningView(View):
    def __init__(self, run: Run, most_rules: int | None = None) -> None:
        """Show a run. Of its rules, only the first `most_rules` are listed, if that is given."""
        self.run, self.rule_set, self.options = run, run.rule_set, run.settings
        self.notes, self.skipped, self.is_empty = run.notes, run.skipped, not run.rule_set.voters
        self.csv_keys = first_columns(run.rule_set)
        self.wording, self.estimates = (
            run.rule_set.wording,
            Estimates(run.rule_set.wording, _usual_effect(run.rule_set)),
        )
        self.is_list = run.rule_set.combine is Combine.FIRST
        self.is_fit = run.method == "fit"
        self.drivers = DriverViews(run.rule_set, self.estimates, self._outcome)
        self._most_rules = most_rules
        if self.rule_set.drivers and not self.rule_set.rules:
            self.beyond_csv = (
                f"There are no rules, but {counted(len(self.rule_set.drivers), 'driver')}: "
                "subdisc show --format csv --drivers lists the steps."
            )

    @cached_property
    def listed(self) -> list[ListedRule]:
        """The rules in the order of every output: a list as it is, or the rarest class first."""
        rules = list(self.rule_set.rules)
        if not self.is_list:
            places = {each.label: (each.count, at) for at, each in enumerate(self.rule_set.classes)}
            rules.sort(key=lambda rule: places.get(rule.target_class or "", (0, 0)))
        return [self._listed(rule) for rule in rules[: self._most_rules]]

    def sentences(self) -> list[str]:
        first, *others = self._findings()
        return [first, *self.run.on_history, *others]

    def _findings(self) -> list[str]:
        rule_set, weight = self.rule_set, self.options.weight
        is_given = self.run.kind == "measure"
        how = ("as given" if is_given else self.run.method) + (
            f", weighted by {weight}" if weight else ""
        )
        rows = rows_of_units(rule_set.rows, self.run.units, self.run.unit_noun)
        scope = f"for {rule_set.target} in {rows} ({how})"
        found = counted(len(rule_set.rules), "rule")
        if self.is_empty:
            return [f"Found no rules {scope}.", *self._overall(), self._what_to_try()]
        if rule_set.drivers:
            drivers = counted(len(rule_set.drivers), "driver")
            found = f"{drivers} and {found if rule_set.rules else 'no rules'}"
        if not rule_set.rules:
            return [f"Found {found} {scope}.", *self._overall(), self.drivers.sentence()]
        if self.is_list:
            return [f"Found a decision list of {found} {scope}."]
        first = self.listed[0]
        picked = f"Rule {first.rule.rank} picks {counted(first.rule.size, 'row')}"
        finding = self._filled(self.wording.finding, first.line, first.outcome)
        return [
            f"{'Measured' if is_given else 'Found'} {found} {scope}.",
            *self._overall(),
            picked + (finding if first.rule.size else "."),
            *("".join(text for text, _ in each) for each in self._reversal()),
            *self._together(),
        ]

    def table(self) -> Table:
        return self._table([self._record(each) for each in self.listed])

    def tables(self) -> list[Table]:
        return [self.drivers.table(), self.table()]

    def blocks(self, details: bool = False) -> Iterator[Block]:
        if self.is_empty:
            *found, advice = self.sentences()
            yield from (Paragraph(found, "bold"), Paragraph([advice]))
            return
        yield Paragraph(self.sentences(), "bold")
        if self.rule_set.drivers:
            yield self.drivers.lines(details)
        if self.listed:
            yield self._terminal_table(details)
        if left_out := len(self.rule_set.rules) - len(self.listed):
            yield Paragraph([f"And {left_out:,} more: to_pandas() has all."])
        if self.is_list:
            yield Paragraph(_LIST_LEGEND, "dim")

    def figures(self) -> Iterator[Figure]:
        yield from mining_figures(self.rule_set, self.listed, self.estimates)
        yield from self.drivers.figures()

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
        if self.is_empty:
            # An experiment's overall effect is its answer, even if it is alike for everyone.
            said = [*self._overall(), self.sentences()[0], self._what_to_try().for_readers]
            return Page(title, said[0], [], [run.source], facts, said[1:])
        caution = counted_rows("rule", run.population, _CAUTION)
        if not self.listed:
            *lead, finding = self.sentences()
            return Page(
                title, finding, [self.drivers.section(), caution], [run.source], facts, lead
            )
        first = self.listed[0]
        headline = self._where(
            first, self.wording.headline if first.rule.size else "there are no rows."
        )
        for reversal in self._reversal():
            headline += [(" ", ""), *reversal]
        lead = [*self._overall(), *self._together()]
        if (holdout := first.rule.holdout) and holdout.estimate.value is not None:
            held_out = self.estimates.figure(holdout.estimate.value)
            lead.append(f"On rows that mining never saw, the figure is {held_out}.")
        if self.rule_set.drivers:
            lead.append(f"Of all the columns, {self.drivers.sentence()}")
        table = self._table([self._record(each) | self._opened(each) for each in self.listed])
        sections = [
            self.drivers.section(),
            Section(
                "The decision list" if self.is_list else "The rules",
                " ".join(self._introduction()),
                table,
                "rules",
            ),
            *SECTIONS,
            caution,
        ]
        return Page(title, headline, sections, [run.source], facts, lead, list(self._tiles(first)))

    def _where(self, listed: ListedRule, template: str) -> list[tuple[str, str]]:
        pieces = [("Where ", "")]
        for condition in clause_texts(listed.rule.conditions):
            pieces += [(condition, "condition"), (" AND ", "and")]
        said = spans(f", {template}", **self._words(listed.line, listed.outcome))
        if self.estimates.is_reversed(listed.rule.estimate):
            said = [(text, "reversed" if kind == "estimate" else kind) for text, kind in said]
        return [*pieces[:-1], *said]

    def _reversal(self) -> Iterator[list[tuple[str, str]]]:
        """A sentence on the main group whose effect is surely opposite to the first rule's."""
        first = self.listed[0].rule.estimate.value or 0
        turned = [x for x in self.listed if surely_opposes(x.rule.estimate, first)]
        if self.wording.reversal and turned:
            widest = max(turned, key=lambda x: x.rule.size * abs(x.rule.estimate.value or 0))
            yield self._where(widest, self.wording.reversal)

    def _listed(self, rule: Rule) -> ListedRule:
        rule_set, base = self.rule_set, self.rule_set.base(rule)
        outcome = self._outcome(rule.target_class)
        if self.is_list:
            rates = ", ".join(f"{each.label} ({percent(each.share)})" for each in rule_set.classes)
            return ListedRule(rule, base, outcome, f"Base rates of {rule_set.target}: {rates}")
        words = self._words(Line(rule.estimate, base), outcome)
        heading = self.wording.heading.format(**words, rows=counted(self._class_rows(rule), "row"))
        return ListedRule(rule, base, outcome, heading)

    def _fields(self) -> list[Field]:
        return [
            RANK,
            RULE,
            *([Field("outcome", "Outcome"), *_OF_A_LIST] if self.is_list else ()),
            _SIZE,
            *units_field(self.run.unit_noun),
            *self.estimates.fields(),
            *(() if self.is_list else (_NEW, self._new_estimate, _CAUGHT, _BY_LUCK)),
        ]

    @property
    def _new_estimate(self) -> Field:
        noun = self.wording.noun
        meaning = f"the {noun} of those new rows alone"
        return self.estimates.field("new_estimate", f"Their {noun.split()[-1]}", meaning)

    def _everyone_else(self, listed: ListedRule) -> tuple[int, float] | None:
        """The rows that this rule's list leaves, and their figure for its class."""
        rule_set, label = self.rule_set, listed.rule.target_class
        if self.is_list or len(self.listed) < len(rule_set.rules):
            return None
        return rule_set.left_by_list(label)

    @cached_property
    def _last_ranks(self) -> set[int]:
        """Where each list ends. Of many classes each has its own, and two are the sides of one."""
        has_own = len(self.rule_set.classes) > 2
        return {*{has_own and each.outcome: each.rule.rank for each in self.listed}.values()}

    def _together(self) -> list[str]:
        """What the first rules of a fit catch, as far as they point the way that the first does."""
        first = self.listed[0]

        def side(listed: ListedRule) -> tuple[str, bool]:
            return listed.heading, (listed.rule.estimate.value or 0) > listed.base

        rules = [each.rule for each in takewhile(lambda x: side(x) == side(first), self.listed)]
        if not self.is_fit or len(rules) < 2 or (caught := rules[-1].caught) is None:
            return []
        rows = percent(sum(rule.new_rows or 0 for rule in rules) / self.rule_set.rows)
        ranks = f"{rules[0].rank} {'and' if len(rules) == 2 else 'to'} {rules[-1].rank}"
        share = f"{percent(caught)} {self.wording.caught}"
        return [f"Together, rules {ranks} catch {share} in {rows} of rows."]

    def _order(self) -> str:
        """The one sentence on how a fit's list is ordered."""
        if (quality := self.run.options["quality"]) != METHODS[self.run.method].defaults["quality"]:
            return f"Rules are ordered by their {quality}, the best first."
        sides = dict.fromkeys(
            "highest" if (each.rule.estimate.value or 0) > each.base else "lowest"
            for each in self.listed
        )
        first, *later = sides
        order = f"the {first} first" + "".join(f", then the {each}" for each in later)
        order += ", as it was in the rows mined" if self.listed[0].rule.holdout else ""
        return f"Rules are ordered by the {self.wording.noun} of their new rows, {order}."

    def _table(self, records: Sequence[Record]) -> Table:
        """The figures that a terminal gives lines of their own are columns here."""
        field = self.estimates.field
        held_out = "the same figure on rows that mining never saw, which is the one to quote"
        unseen = f"how many {self.run.unit_noun} that figure rests on"
        fields = [
            *self._fields(),
            field("by_degree", "By degree", "the same when rows count as far as they fit"),
            field("held_out", "Held out", held_out, plain="On unseen rows"),
            Field("held_out_units", "Held-out units", whole, unseen, plain="Unseen units"),
            VERDICT,
        ]
        groups = Table(fields, records, group="heading").groups().values()
        gauged = [each for own in groups for each in self.estimates.gauged(own)]
        return Table(fields, gauged, group="heading")

    def _record(self, listed: ListedRule) -> dict[str, Any]:
        rule = listed.rule
        record = {
            **self.estimates.record(listed.line),
            **rule_text(rule.conditions),
            "rank": rule.rank,
            "predicate": rule.predicate,
            "outcome": listed.outcome,
            "heading": listed.heading,
            "new_rows": rule.new_rows,
            "new_estimate": rule.new_estimate,
            "caught": rule.caught,
            "p_adjusted": rule.test.p_adjusted,
            "by_degree": rule.fuzzy.confidence if rule.fuzzy and rule.has_degrees else None,
        }
        if holdout := rule.holdout:
            record |= {"held_out": holdout.estimate.value, "held_out_units": holdout.units}
            record |= {"verdict": holdout.verdict.value}
        if self.is_list:
            vote = rule.votes[self.rule_set.labels.index(rule.target_class or "")]
            record |= {"decides": rule.new_rows or 0, "chance": vote / (sum(rule.votes) or 1)}
        return record

    def _outcome(self, label: str | None = None) -> str:
        label = self.options.target_class if label is None else label
        return outcome_text(self.rule_set.target, self.rule_set.target_kind, label)

    def _overall(self) -> list[str]:
        """The figure over all rows, where it is a finding by itself."""
        template, overall = self.wording.overall, self.rule_set.overall
        if template is None or overall is None:
            return []
        return [self._filled(template, Line(overall, None), self._outcome())]

    def _class_rows(self, rule: Rule) -> int:
        counts = {each.label: each.count for each in self.rule_set.classes}
        return counts.get(rule.target_class or "", self.rule_set.rows)

    def _filled(self, template: str, line: Line, outcome: str) -> str:
        return template.format(**self._words(line, outcome))

    def _words(self, line: Line, outcome: str) -> dict[str, str]:
        """What the templates of the wording take."""
        options = {name: str(value) for name, value in self.run.options.items()}
        return {**options, **self.estimates.words(line), "outcome": outcome}

    def _what_to_try(self) -> Message:
        """Why a run may have found nothing, and the flags that widen the search."""
        options = self.options
        if self.run.timed_out:
            return Message("The time limit ran out first.", "Raise --time-limit, or lower --depth.")
        # In the order in which to loosen them.
        thresholds = {
            "min_confidence": options.min_confidence,
            "min_support": options.min_support,
            "min_size": options.min_size,
        }
        strict = [flag(name) for name, value in thresholds.items() if value]
        ideas = [f"a lower {' or '.join(strict)}"] if strict else []
        ideas.append(f"--depth {options.depth + 1} for longer rules")
        if not options.raw:
            ideas.append("--method top-k --raw for the best candidates, significant or not")
        reason = "met the thresholds" if strict or options.raw else "stands out from chance"
        if self.wording.overall and not (strict or options.raw):
            reason = f"differs in its {self.wording.noun} by more than chance"
        return Message(f"No segment {reason}.", f"Try {'; or '.join(ideas)}.")

    # In a terminal

    def _terminal_table(self, details: bool) -> Table:
        records = [
            {**record, "heading": each.heading, "parts": parts, "text": " ".join(parts)}
            for each in self.listed
            for parts, record in self._lines(each, details)
        ]
        hidden = {"outcome", "gauge", "interval"} if self.is_list else {"gauge"}
        # Every rule of a fit has passed its test.
        hidden |= {"p_adjusted"} if self.is_fit and not details else set()
        fields = [each for each in self._fields() if each.key not in hidden]
        columns = sorted(self.wording.columns, key=lambda each: -each.spare)
        spare = [each.key for each in columns if each.spare]
        # Only the fit's list is made to be worked down.
        spare = [*spare, "units"] if self.is_fit else ["caught", "new_estimate", *spare]
        legend = () if self.is_list else [*self._legend()]
        return Table(fields, records, "", "heading", () if details else spare, legend).filled()

    def _lines(self, listed: ListedRule, details: bool) -> Iterator[tuple[list[str], Record]]:
        """A rule and the remarks on it. In a decision list, the default rule follows the last."""
        parts = text_parts(listed.rule.conditions)
        if self.is_list:
            parts[0] = f"{'IF' if listed is self.listed[0] else 'ELSE IF'} {parts[0]}"
            parts.append(f"THEN {listed.outcome}")
        yield parts, self._record(listed)
        yield from self._remarks(listed, details)
        if self.is_list and listed is self.listed[-1]:
            default = self.rule_set.default_class
            decides = {"decides": self.rule_set.uncovered_rows, "chance": default.default_share}
            otherwise = self._outcome(default.label)
            yield [f"ELSE {otherwise}"], {"rank": "", **decides}
        elif listed.rule.rank in self._last_ranks and (others := self._everyone_else(listed)):
            parts, first, (rows, figure) = [_EVERYONE_ELSE], self.listed[0], others
            # The line stands under the commoner of two classes, and the reader came for the other.
            if len(self.rule_set.classes) == 2 and first.outcome != listed.outcome:
                parts.append(f"({percent(1 - figure)} {first.outcome})")
            yield parts, {"rank": "", "new_rows": rows, "new_estimate": figure}

    def _remarks(self, listed: ListedRule, details: bool) -> Iterator[tuple[list[str], Record]]:
        rule = listed.rule

        def cells(value: float | None, size: float | None = None) -> Record:
            return self.estimates.record(Line(Estimate(value), listed.base, size))

        if rule.fuzzy and rule.has_degrees:
            yield ["by degree"], cells(rule.fuzzy.confidence, rule.fuzzy.size)
        if holdout := rule.holdout:
            line = Line(holdout.estimate, listed.base, holdout.size, holdout.units)
            record = self.estimates.record(line) | {"p_adjusted": holdout.test.p_adjusted}
            yield [f"held out: {holdout.verdict}"], record
        if details and rule.weights:
            yield [f"the weights add up to {number(rule.weights.size)}"], {}
        if details and rule.unweighted:
            yield ["unweighted"], cells(rule.unweighted.value)
        for each in rule.contributions if details and len(rule.contributions) > 1 else ():
            yield [f"without {each.text}"], cells(each.rate_without, each.size_without)
        # Where there are drivers, they name the twins.
        for spelling in rule.spellings[: None if details else 0 if self.rule_set.drivers else 1]:
            overlap = (
                "same rows" if spelling.overlap == 1 else f"{percent(spelling.overlap)} overlap"
            )
            yield [f"also: {spelling.text}", f"({overlap})"], {}

    def _legend(self) -> Iterator[tuple[str, str]]:
        """Sentences, each after the key of the column that it explains."""
        wording = self.wording
        if self.is_fit and len(self.listed) > 1:
            yield "rank", self._order()
        yield "estimate", wording.legend
        yield from ((each.key, each.legend.format(noun=wording.noun)) for each in wording.columns)
        yield "new_rows", "New: rows that no rule above covers."
        yield "caught", f"Caught: the running share {wording.caught}."
        yield "p_adjusted", "Adj. p: how often luck would give so strong a rule, among all tried."
        yield "units", f"Units: how many {self.run.unit_noun} the rule's rows belong to."
        if any(rule.has_degrees for rule in self.rule_set.rules):
            yield (
                "rank",
                "A row matches a term if it fits over half; 'by degree' counts it in part.",
            )

    # In a report

    def _tiles(self, first: ListedRule) -> Iterator[Tile]:
        rule, rows, estimates = first.rule, self.rule_set.rows, self.estimates
        if template := self.wording.base_question:
            everyone = rows_of_units(rows, self.run.units, self.run.unit_noun)
            question = self._filled(template, first.line, first.outcome)
            yield Tile(question, estimates.figure(first.base), f"over {everyone}")
        share = f"{percent(rule.size / rows)} of all rows"
        if rule.positives and not rule.weights:
            caught = percent(rule.positives / self._class_rows(rule))
            share += f", and {caught} of those with {first.outcome}"
        size = rows_of_units(rule.size, rule.units, self.run.unit_noun)
        yield Tile("How large is this segment?", size, share)
        for each in self.wording.columns:
            if each.question and (value := each.read(rule.estimate, first.base)) is not None:
                detail = (
                    f"{estimates.text(rule.estimate.value)} against {estimates.text(first.base)}"
                )
                yield Tile(each.question, estimates.format_of(each)(value), detail)
        if (p := rule.test.p_adjusted) is not None:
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
                    f"{self._outcome(default.label)}, "
                    f"with a chance of {percent(default.default_share)}."
                )
        elif self.run.kind == "measure":
            yield "These rules were given, not searched for."
        else:
            outcome, *more = dict.fromkeys(each.outcome for each in self.listed)
            direction = self.options.direction.replace("both", "high or low")
            outcome = "the outcome of its group" if more else outcome
            words = self._words(self.listed[0].line, outcome)
            yield self.wording.purpose.format(**words | {"direction": direction})
        if self.is_fit:
            yield self._order()
        if others := self._everyone_else(first := self.listed[0]):
            rows, figure = others
            yield (
                f"For everyone else, {counted(rows, 'row')}, the "
                f"{self.wording.noun} {self.wording.preposition} {first.outcome} is "
                f"{self.estimates.figure(figure)}."
            )
        if weight := self.options.weight:
            yield f"Rates and means are weighted by {weight}."
        if any(rule.has_degrees for rule in rule_set.rules):
            yield "A row matches a word such as “high” if the word fits it by more than half."
        yield "Open a rule to see why it stands."

    def _opened(self, listed: ListedRule) -> dict[str, Any]:
        """Why a rule stands: a panel of bars for each column, and one without each condition."""
        rule, noun, record = listed.rule, self.wording.noun, self.estimates.record
        has_others = len(clause_texts(rule.conditions)) > 1
        others = ", where the other conditions hold" if has_others else ""
        bars = [
            record(Line(Estimate(part.estimate), listed.base, part.size))
            | {"label": part.label, "inside": part.inside}
            | {"panel": f"The {noun} by {part.column}{others}"}
            for part in rule.breakdown
        ]
        bars += [
            record(bar.line)
            | {"label": bar.label, "is_rule": not bar.is_muted}
            | {"panel": f"The {noun} without each condition"}
            for bar in listed.without_each()
        ]
        estimate, gauge, *_ = self.estimates.fields()
        fields = [Field("label", "Rows where"), gauge, estimate, _SIZE]
        return {
            # One scale for all of a rule's bars, so that they can be compared.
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
