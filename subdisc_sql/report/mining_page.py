"""What a report adds to a run's rules: tiles, an introduction, panels and settings."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.model.estimates import Estimate
from subdisc_sql.model.methods import METHODS
from subdisc_sql.report.estimates import (
    Line,
    ListedRule,
    clause_texts,
    rows_of_units,
)
from subdisc_sql.report.formats import percent
from subdisc_sql.report.rule_listing import SIZE, RuleListing
from subdisc_sql.report.tables import Field, Table
from subdisc_sql.report.view import (
    Tile,
)
from subdisc_sql.text import counted

_NOT_SETTINGS = ("target", "target_type", "method", "within", "within_sql")


def tiles(listing: RuleListing, first: ListedRule) -> Iterator[Tile]:
    rule, rows, estimates = first.rule, listing.rule_set.rows, listing.estimates
    if template := listing.wording.base_question:
        everyone = rows_of_units(rows, listing.run.units, listing.run.unit_noun)
        question = listing.filled(template, first.line, first.outcome)
        yield Tile(question, estimates.figure(first.base), f"over {everyone}")
    share = f"{percent(rule.size / rows)} of all rows"
    if rule.positives and not rule.weights:
        caught = percent(rule.positives / listing.class_rows(rule))
        share += f", and {caught} of those with {first.outcome}"
    size = rows_of_units(rule.size, rule.units, listing.run.unit_noun)
    yield Tile("How large is this segment?", size, share)
    for each in listing.wording.columns:
        if each.question and (value := each.read(rule.estimate, first.base)) is not None:
            detail = f"{estimates.text(rule.estimate.value)} against {estimates.text(first.base)}"
            yield Tile(each.question, estimates.format_of(each)(value), detail)
    if (p := rule.test.p_adjusted) is not None:
        answer = "Very unlikely" if p < 0.001 else "Unlikely" if p < 0.05 else "It could"
        odds = "under 1 in 1,000" if p < 0.001 else f"up to {percent(min(p, 1))} of"
        yield Tile("Could it be a fluke?", answer, f"luck gives this in {odds} searches")


def introduction(listing: RuleListing) -> Iterator[str]:
    rule_set = listing.rule_set
    if listing.is_list:
        yield "Read in the order of the numbers: the first rule that a row matches decides."
        if rule_set.uncovered_rows:
            default = rule_set.default_class
            yield (
                f"The {counted(rule_set.uncovered_rows, 'row')} that match none get "
                f"{listing.outcome(default.label)}, "
                f"with a chance of {percent(default.default_share)}."
            )
    elif listing.run.kind == "measure":
        yield "These rules were given, not searched for."
    else:
        outcome, *more = dict.fromkeys(each.outcome for each in listing.listed)
        direction = listing.options.direction.replace("both", "high or low")
        outcome = "the outcome of its group" if more else outcome
        words = listing.words(listing.listed[0].line, outcome)
        yield listing.wording.purpose.format(**words | {"direction": direction})
    if listing.is_fit:
        yield listing.order()
    if others := listing.everyone_else(first := listing.listed[0]):
        rows, figure = others
        yield (
            f"For everyone else, {counted(rows, 'row')}, the "
            f"{listing.wording.noun} {listing.wording.preposition} {first.outcome} is "
            f"{listing.estimates.figure(figure)}."
        )
    if weight := listing.options.weight:
        yield f"Rates and means are weighted by {weight}."
    if any(rule.has_degrees for rule in rule_set.rules):
        yield "A row matches a word such as “high” if the word fits it by more than half."
    yield "Open a rule to see why it stands."


def opened(listing: RuleListing, listed: ListedRule) -> dict[str, Any]:
    """Why a rule stands: a panel of bars for each column, and one without each condition."""
    rule, noun, record = listed.rule, listing.wording.noun, listing.estimates.record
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
    estimate, gauge, *_ = listing.estimates.fields()
    fields = [Field("label", "Rows where"), gauge, estimate, SIZE]
    return {
        # One scale for all of a rule's bars, so that they can be compared.
        "panels": Table(fields, listing.estimates.gauged(bars), group="panel"),
        "remarks": [
            *([f"In full: {rule.text}"] if rule.text != rule.brief else []),
            *(
                ("The" if x.overlap == 1 else f"{percent(x.overlap)} the") + f" same rows: {x.text}"
                for x in rule.spellings
            ),
        ],
    }


def settings(listing: RuleListing) -> dict[str, Any]:
    """The options that differ from the method's defaults."""
    method = {"method": listing.run.method} if listing.run.method in METHODS else {}
    usual, differing = resolve_options(method).to_dict(), {}
    for name, value in listing.run.options.items():
        if value != usual.get(name) and name not in _NOT_SETTINGS:
            shown = ", ".join(map(str, value)) if isinstance(value, list) else value
            shown = ("yes" if value else "no") if isinstance(value, bool) else shown
            label = name.replace("_", " ").capitalize()
            differing[label] = PurePath(shown).name if name.endswith("_file") else shown
    return differing
