"""A run's rules in the order, the columns and the words that every output shares."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from subdisc_sql.model.estimates import Estimate
from subdisc_sql.model.methods import METHODS
from subdisc_sql.report.estimates import (
    Estimates,
    Line,
    ListedRule,
    outcome_text,
    rule_text,
    surely_opposes,
    units_field,
)
from subdisc_sql.report.formats import percent, whole
from subdisc_sql.report.tables import RANK, RULE, VERDICT, Field, Record, Table, by_luck
from subdisc_sql.results.rule_set import Combine, Rule, RuleSet, Run
from subdisc_sql.text import counted

SIZE = Field("size", "Rows", whole, "all rows that meet every condition of the rule")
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


class RuleListing:
    def __init__(self, run: Run, most_rules: int | None = None) -> None:
        """Of the run's rules, only the first `most_rules` are listed, if that is given."""
        self.run, self.rule_set, self.options = run, run.rule_set, run.settings
        self.wording = run.rule_set.wording
        self.estimates = Estimates(self.wording, _usual_effect(run.rule_set))
        self.is_list = run.rule_set.combine is Combine.FIRST
        self.is_fit = run.method == "fit"
        self._most_rules = most_rules

    @cached_property
    def listed(self) -> list[ListedRule]:
        """The rules in the order of every output: a list as it is, or the rarest class first."""
        rules = list(self.rule_set.rules)
        if not self.is_list:
            places = {each.label: (each.count, at) for at, each in enumerate(self.rule_set.classes)}
            rules.sort(key=lambda rule: places.get(rule.target_class or "", (0, 0)))
        return [self._listed(rule) for rule in rules[: self._most_rules]]

    def _listed(self, rule: Rule) -> ListedRule:
        rule_set, base = self.rule_set, self.rule_set.base(rule)
        outcome = self.outcome(rule.target_class)
        if self.is_list:
            rates = ", ".join(f"{each.label} ({percent(each.share)})" for each in rule_set.classes)
            return ListedRule(rule, base, outcome, f"Base rates of {rule_set.target}: {rates}")
        words = self.words(Line(rule.estimate, base), outcome)
        heading = self.wording.heading.format(**words, rows=counted(self.class_rows(rule), "row"))
        return ListedRule(rule, base, outcome, heading)

    def fields(self) -> list[Field]:
        return [
            RANK,
            RULE,
            *([Field("outcome", "Outcome"), *_OF_A_LIST] if self.is_list else ()),
            SIZE,
            *units_field(self.run.unit_noun),
            *self.estimates.fields(),
            *(() if self.is_list else (_NEW, self._new_estimate, _CAUGHT, _BY_LUCK)),
        ]

    @property
    def _new_estimate(self) -> Field:
        noun = self.wording.noun
        meaning = f"the {noun} of those new rows alone"
        return self.estimates.field("new_estimate", f"Their {noun.split()[-1]}", meaning)

    def everyone_else(self, listed: ListedRule) -> tuple[int, float] | None:
        """The rows that this rule's list leaves, and their figure for its class."""
        rule_set, label = self.rule_set, listed.rule.target_class
        if self.is_list or len(self.listed) < len(rule_set.rules):
            return None
        return rule_set.left_by_list(label)

    def order(self) -> str:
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

    def table(self, records: Sequence[Record]) -> Table:
        """The figures that a terminal gives lines of their own are columns here."""
        field = self.estimates.field
        held_out = "the same figure on rows that mining never saw, which is the one to quote"
        unseen = f"how many {self.run.unit_noun} that figure rests on"
        fields = [
            *self.fields(),
            field("by_degree", "By degree", "the same when rows count as far as they fit"),
            field("held_out", "Held out", held_out, plain="On unseen rows"),
            Field("held_out_units", "Held-out units", whole, unseen, plain="Unseen units"),
            VERDICT,
        ]
        groups = Table(fields, records, group="heading").groups().values()
        gauged = [each for own in groups for each in self.estimates.gauged(own)]
        return Table(fields, gauged, group="heading")

    def record(self, listed: ListedRule) -> dict[str, Any]:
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

    def outcome(self, label: str | None = None) -> str:
        label = self.options.target_class if label is None else label
        return outcome_text(self.rule_set.target, self.rule_set.target_kind, label)

    def class_rows(self, rule: Rule) -> int:
        counts = {each.label: each.count for each in self.rule_set.classes}
        return counts.get(rule.target_class or "", self.rule_set.rows)

    def filled(self, template: str, line: Line, outcome: str) -> str:
        return template.format(**self.words(line, outcome))

    def words(self, line: Line, outcome: str) -> dict[str, str]:
        """What the templates of the wording take."""
        options = {name: str(value) for name, value in self.run.options.items()}
        return {**options, **self.estimates.words(line), "outcome": outcome}


def _usual_effect(rule_set: RuleSet) -> float:
    """The overall effect, or the first rule's if the sign of that is in doubt."""
    overall = rule_set.overall or Estimate(None)
    is_sure = surely_opposes(overall, -(overall.value or 0))
    return (overall if is_sure or not rule_set.rules else rule_set.rules[0].estimate).value or 0
