"""A run's rules as a terminal lists them: a line for each, and remarks under it."""

from collections.abc import Iterator

from subdisc_sql.model.estimates import Estimate
from subdisc_sql.report.estimates import (
    Line,
    ListedRule,
    text_parts,
)
from subdisc_sql.report.formats import number, percent
from subdisc_sql.report.rule_listing import RuleListing
from subdisc_sql.report.tables import Record, Table

_EVERYONE_ELSE = "Everyone else"


def terminal_table(listing: RuleListing, details: bool) -> Table:
    records = [
        {**record, "heading": each.heading, "parts": parts, "text": " ".join(parts)}
        for each in listing.listed
        for parts, record in _lines(listing, each, details)
    ]
    hidden = {"outcome", "gauge", "interval"} if listing.is_list else {"gauge"}
    # Every rule of a fit has passed its test.
    hidden |= {"p_adjusted"} if listing.is_fit and not details else set()
    fields = [each for each in listing.fields() if each.key not in hidden]
    columns = sorted(listing.wording.columns, key=lambda each: -each.spare)
    spare = [each.key for each in columns if each.spare]
    # Only the fit's list is made to be worked down.
    spare = [*spare, "units"] if listing.is_fit else ["caught", "new_estimate", *spare]
    legend = () if listing.is_list else [*_legend(listing)]
    return Table(fields, records, "", "heading", () if details else spare, legend).filled()


def _lines(
    listing: RuleListing, listed: ListedRule, details: bool
) -> Iterator[tuple[list[str], Record]]:
    """A rule and the remarks on it. In a decision list, the default rule follows the last."""
    parts = text_parts(listed.rule.conditions)
    if listing.is_list:
        parts[0] = f"{'IF' if listed is listing.listed[0] else 'ELSE IF'} {parts[0]}"
        parts.append(f"THEN {listed.outcome}")
    yield parts, listing.record(listed)
    yield from _remarks(listing, listed, details)
    if listing.is_list and listed is listing.listed[-1]:
        default = listing.rule_set.default_class
        decides = {"decides": listing.rule_set.uncovered_rows, "chance": default.default_share}
        otherwise = listing.outcome(default.label)
        yield [f"ELSE {otherwise}"], {"rank": "", **decides}
    elif listed.rule.rank in _last_ranks(listing) and (others := listing.everyone_else(listed)):
        parts, first, (rows, figure) = [_EVERYONE_ELSE], listing.listed[0], others
        # The line stands under the commoner of two classes, and the reader came for the other.
        if len(listing.rule_set.classes) == 2 and first.outcome != listed.outcome:
            parts.append(f"({percent(1 - figure)} {first.outcome})")
        yield parts, {"rank": "", "new_rows": rows, "new_estimate": figure}


def _remarks(
    listing: RuleListing, listed: ListedRule, details: bool
) -> Iterator[tuple[list[str], Record]]:
    rule = listed.rule

    def cells(value: float | None, size: float | None = None) -> Record:
        return listing.estimates.record(Line(Estimate(value), listed.base, size))

    if rule.fuzzy and rule.has_degrees:
        yield ["by degree"], cells(rule.fuzzy.confidence, rule.fuzzy.size)
    if holdout := rule.holdout:
        line = Line(holdout.estimate, listed.base, holdout.size, holdout.units)
        record = listing.estimates.record(line) | {"p_adjusted": holdout.test.p_adjusted}
        yield [f"held out: {holdout.verdict}"], record
    if details and rule.weights:
        yield [f"the weights add up to {number(rule.weights.size)}"], {}
    if details and rule.unweighted:
        yield ["unweighted"], cells(rule.unweighted.value)
    for each in rule.contributions if details and len(rule.contributions) > 1 else ():
        yield [f"without {each.text}"], cells(each.rate_without, each.size_without)
    # Where there are drivers, they name the twins.
    for spelling in rule.spellings[: None if details else 0 if listing.rule_set.drivers else 1]:
        overlap = "same rows" if spelling.overlap == 1 else f"{percent(spelling.overlap)} overlap"
        yield [f"also: {spelling.text}", f"({overlap})"], {}


def _legend(listing: RuleListing) -> Iterator[tuple[str, str]]:
    """Sentences, each after the key of the column that it explains."""
    wording = listing.wording
    if listing.is_fit and len(listing.listed) > 1:
        yield "rank", listing.order()
    yield "estimate", wording.legend
    yield from ((each.key, each.legend.format(noun=wording.noun)) for each in wording.columns)
    yield "new_rows", "New: rows that no rule above covers."
    yield "caught", f"Caught: the running share {wording.caught}."
    yield "p_adjusted", "Adj. p: how often luck would give so strong a rule, among all tried."
    yield "units", f"Units: how many {listing.run.unit_noun} the rule's rows belong to."
    if any(rule.has_degrees for rule in listing.rule_set.rules):
        yield (
            "rank",
            "A row matches a term if it fits over half; 'by degree' counts it in part.",
        )


def _last_ranks(listing: RuleListing) -> set[int]:
    """Where each list ends. Of many classes each has its own, and two are the sides of one."""
    has_own = len(listing.rule_set.classes) > 2
    return {*{has_own and each.outcome: each.rule.rank for each in listing.listed}.values()}
