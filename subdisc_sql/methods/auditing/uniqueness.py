"""How many people are the only ones with their values in a few ordinary columns."""

import re
from collections.abc import Collection, Sequence

from subdisc_sql.columns import Column, Kind
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.people import People, counting_people
from subdisc_sql.methods.auditing.survey import Survey, ValueCounts
from subdisc_sql.queries.build import Sql, aliased, column, sql, union_all
from subdisc_sql.results.audit import Uniqueness
from subdisc_sql.sources.key_names import words_of

# What a neighbour or an employer knows of someone, by a word of the column's name.
_COMMON_KNOWLEDGE = re.compile(
    r"age|sex|gender|(fe)?male|birth\w*|dob|born|yob|zip\w*|post(al|code)?|city|town|village|county"
    r"|district|region|state|province|municipality|country|nationality|race|ethn\w*|marital|married"
    r"|occupation|job|profession|industry|department|edu\w*|school\w*|children|kids|language"
)


def measure_uniqueness(
    people: People, survey: Survey, quasi: Sequence[str], identifiers: Collection[str]
) -> Uniqueness | None:
    """On the `quasi` columns, or else on the few that leave most people alone.

    Columns that an outsider is likely to know are preferred, if they do nearly as well.
    """
    if quasi:
        return _best(people, [tuple(quasi)])
    columns = [x for x in people.rows.features if x.name not in identifiers and x != people.key]
    counts = survey.counts(columns)
    varied = sorted(
        (x for x in counts if counts[x].distinct > 1), key=lambda x: -counts[x].distinct
    )
    known = [each.name for each in varied if _is_common_knowledge(each)]
    ordinary = [
        each.name for each in varied if each.name in known or _is_ordinary(each, counts[each])
    ]
    if not ordinary:
        return None
    best = _grown(people, ordinary)
    likely = _grown(people, known) if known and known != ordinary else best
    return likely if 2 * likely.unique >= best.unique else best


def _is_common_knowledge(source: Column) -> bool:
    return any(map(_COMMON_KNOWLEDGE.fullmatch, words_of(source.name)))


def _is_ordinary(source: Column, counts: ValueCounts) -> bool:
    """Nobody knows another's measurements to the last digit."""
    if source.kind is Kind.TEXT or source.kind is Kind.DATE:
        return not counts.is_nearly_unique
    return counts.distinct <= limits.MOST_KNOWN_NUMBERS or (
        source.kind is Kind.INTEGER and counts.distinct <= counts.present / 4
    )


def _grown(people: People, names: Sequence[str]) -> Uniqueness:
    """Start with the column of most values, and add each time the one that parts people most."""
    first, *others = names[: limits.MOST_KEY_CANDIDATES]
    found = _best(people, [(first,)])
    while others and len(found.columns) < limits.MOST_KEY_COLUMNS:
        if found.unique > limits.NEARLY_UNIQUE * found.people:
            break
        found = _best(people, [(*found.columns, name) for name in others])
        others.remove(found.columns[-1])
    return found


def _best(people: People, candidates: Sequence[tuple[str, ...]]) -> Uniqueness:
    counts = [_alone(people, names, at) for at, names in enumerate(candidates)]
    found = people.rows.engine.rows(union_all(counts))
    at, unique, _ = max(found, key=lambda row: (row[1], row[2], -row[0]))
    return Uniqueness(candidates[at], int(unique), people.count)


def _alone(people: People, names: Sequence[str], at: int) -> Sql:
    """A query for the people who are alone in some group, and for the number of groups."""
    person = column("person")
    groups = sql(
        "SELECT min(person) AS person, :size AS size FROM :rows GROUP BY :keys",
        size=counting_people(person) if people.key else sql("count(*)"),
        rows=people.rows.rows(names, extra={"person": sql("CAST(:x AS TEXT)", x=people.person)}),
        keys=list(map(people.rows.field, names)),
    )
    return sql(
        "SELECT :at AS item, :alone AS alone, count(*) AS size FROM :groups",
        at=at,
        alone=counting_people(person, sql("size = 1")),
        groups=aliased(groups, "cells"),
    )
