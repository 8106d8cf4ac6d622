"""What a run found, in sentences, and how its drivers, rules and charts are put together."""

from collections.abc import Iterator
from itertools import takewhile

from subdisc_sql.model.declarations import flag
from subdisc_sql.model.messages import Message
from subdisc_sql.report import mining_page
from subdisc_sql.report.drivers import DriverViews
from subdisc_sql.report.estimates import (
    Line,
    ListedRule,
    clause_texts,
    rows_of_units,
    surely_opposes,
)
from subdisc_sql.report.formats import percent
from subdisc_sql.report.mining_charts import SECTIONS, mining_figures
from subdisc_sql.report.mining_terminal import terminal_table
from subdisc_sql.report.rule_listing import RuleListing
from subdisc_sql.report.tables import Table
from subdisc_sql.report.view import (
    Block,
    Figure,
    Page,
    Paragraph,
    Section,
    View,
    counted_rows,
    spans,
)
from subdisc_sql.results.rule_set import Run
from subdisc_sql.results.run_keys import first_columns
from subdisc_sql.text import counted

_LIST_LEGEND = (
    "Read from the top: the first rule that matches a row decides its class.",
    "Decides: the rows that reach the rule and match it. Chance: how sure it is then.",
    "Rows, Rate and Lift count all rows that match the rule, wherever it stands.",
)
_CAUTION = (
    "A rule says where an outcome is concentrated, not what causes it. Rules also look a little "
    "better on the rows that they were found in than they will on new ones."
)


class MiningView(View):
    def __init__(self, run: Run, most_rules: int | None = None) -> None:
        """Show a run. Of its rules, only the first `most_rules` are listed, if that is given."""
        self.run, self.rule_set, self.options = run, run.rule_set, run.settings
        self.notes, self.skipped, self.is_empty = run.notes, run.skipped, not run.rule_set.voters
        self.csv_keys = first_columns(run.rule_set)
        self.listing = RuleListing(run, most_rules)
        self.listed, self.estimates = self.listing.listed, self.listing.estimates
        self.wording = self.listing.wording
        self.drivers = DriverViews(run.rule_set, self.estimates, self.listing.outcome)
        if self.rule_set.drivers and not self.rule_set.rules:
            self.beyond_csv = (
                f"There are no rules, but {counted(len(self.rule_set.drivers), 'driver')}: "
                "subdisc show --format csv --drivers lists the steps."
            )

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
        if self.listing.is_list:
            return [f"Found a decision list of {found} {scope}."]
        first = self.listed[0]
        picked = f"Rule {first.rule.rank} picks {counted(first.rule.size, 'row')}"
        finding = self.listing.filled(self.wording.finding, first.line, first.outcome)
        return [
            f"{'Measured' if is_given else 'Found'} {found} {scope}.",
            *self._overall(),
            picked + (finding if first.rule.size else "."),
            *("".join(text for text, _ in each) for each in self._reversal()),
            *self._together(),
        ]

    def table(self) -> Table:
        return self.listing.table([self.listing.record(each) for each in self.listed])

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
            yield terminal_table(self.listing, details)
        if left_out := len(self.rule_set.rules) - len(self.listed):
            yield Paragraph([f"And {left_out:,} more: to_pandas() has all."])
        if self.listing.is_list:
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
            **mining_page.settings(self.listing),
        }
        if self.is_empty:
            # An experiment's overall effect is its answer, even if it is alike for everyone.
            said = [*self._overall(), self.sentences()[0], *run.on_history]
            said.append(self._what_to_try().for_readers)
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
        lead = [*self._overall(), *self._together(), *run.on_history]
        if (holdout := first.rule.holdout) and holdout.estimate.value is not None:
            held_out = self.estimates.figure(holdout.estimate.value)
            lead.append(f"On rows that mining never saw, the figure is {held_out}.")
        if self.rule_set.drivers:
            lead.append(f"Of all the columns, {self.drivers.sentence()}")
        table = self.listing.table(
            [
                self.listing.record(each) | mining_page.opened(self.listing, each)
                for each in self.listed
            ]
        )
        sections = [
            self.drivers.section(),
            Section(
                "The decision list" if self.listing.is_list else "The rules",
                " ".join(mining_page.introduction(self.listing)),
                table,
                "rules",
            ),
            *SECTIONS,
            caution,
        ]
        return Page(
            title,
            headline,
            sections,
            [run.source],
            facts,
            lead,
            list(mining_page.tiles(self.listing, first)),
        )

    def _where(self, listed: ListedRule, template: str) -> list[tuple[str, str]]:
        pieces = [("Where ", "")]
        for condition in clause_texts(listed.rule.conditions):
            pieces += [(condition, "condition"), (" AND ", "and")]
        said = spans(f", {template}", **self.listing.words(listed.line, listed.outcome))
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

    def _together(self) -> list[str]:
        """What the first rules of a fit catch, as far as they point the way that the first does."""
        first = self.listed[0]

        def side(listed: ListedRule) -> tuple[str, bool]:
            return listed.heading, (listed.rule.estimate.value or 0) > listed.base

        rules = [each.rule for each in takewhile(lambda x: side(x) == side(first), self.listed)]
        if not self.listing.is_fit or len(rules) < 2 or (caught := rules[-1].caught) is None:
            return []
        rows = percent(sum(rule.new_rows or 0 for rule in rules) / self.rule_set.rows)
        ranks = f"{rules[0].rank} {'and' if len(rules) == 2 else 'to'} {rules[-1].rank}"
        share = f"{percent(caught)} {self.wording.caught}"
        return [f"Together, rules {ranks} catch {share} in {rows} of rows."]

    def _overall(self) -> list[str]:
        """The figure over all rows, where it is a finding by itself."""
        template, overall = self.wording.overall, self.rule_set.overall
        if template is None or overall is None:
            return []
        return [self.listing.filled(template, Line(overall, None), self.listing.outcome())]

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
