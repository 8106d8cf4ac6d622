"""Deriving columns with no flags, and profiling them together with the source's own.

Calendar parts, seconds and fields follow from a column's type. Items and words are many, so the
commonest are kept, and those most associated with the target. The rest still count as tried.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subdisc_sql.columns import Column, DerivedColumn, Kind, Skipped, with_inputs
from subdisc_sql.counting.features.profile import (
    UNIQUE_TEXT,
    Categories,
    Profile,
    by_class,
    profile_columns,
)
from subdisc_sql.engines.dialects.recipes import written
from subdisc_sql.engines.dialects.registry import traits_of
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import aliased, sql
from subdisc_sql.sources.derived import (
    CALENDAR,
    each_member,
    member,
    member_recipe,
    parts_of,
    shape_of,
)
from subdisc_sql.sources.population import Population
from subdisc_sql.text import counted

# Derived columns end where the table would be too wide for PostgreSQL.
MOST_COLUMNS = 1500
MOST_CANDIDATES = 2000
COMMONEST, MOST_KEPT = 10, 30
# A word or item is frequent if it is in this many rows, and this share of some class.
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.005
# Text is free if it has so many distinct values, and in a quarter of its rows this pattern:
# three words, or tags between separators; or, among very many values, two words.
_FREE_TEXT = ((20, "[;|]|,[^ ]| .+ "), (200, "[;|, ]"))
_FREE_SHARE = 0.25
# Not worth a column: one character, a number, or one of the emptiest words of English.
_EMPTY_WORD = re.compile(
    r".|\d+|an|and|are|as|at|be|been|but|by|did|do|for|from|had|has|have|he|her|his|if|in|is|it"
    "|its|me|my|of|on|or|our|she|so|than|that|the|their|them|then|there|they|this|to|us|was|we"
    "|were|which|will|with|would|you|your"
)


def profile_with_derived(population: Population, options: Options) -> tuple[Population, Profile]:
    """Add the derived columns to the population's features, and profile them all."""
    if not options.derive:
        return population, profile_columns(population, options)
    source_columns = len(population.relation.columns)
    population = _with_parts(population, options)
    profile = profile_columns(population, options)
    known = population.features
    population, screened = _with_members(
        population, _with_several_values(population, profile), options
    )
    if members := population.features[len(known) :]:
        more = profile_columns(replace(population, features=members), options)
        profile = replace(profile, columns=profile.columns + more.columns, screened=screened)

    if len(population.relation.columns) == source_columns:
        return population, profile

    # A column that gave a usable one is not skipped, and nobody misses a part that is constant.
    relation = population.relation
    used = with_inputs(relation.derived, (each.column.name for each in profile.columns))
    unsaid = used | {each.name for each in relation.derived if each.kind in CALENDAR}

    def worth_saying(each: Skipped) -> bool:
        return each.column not in unsaid

    return (
        replace(
            population,
            skipped=tuple(filter(worth_saying, population.skipped)),
            notes=(*population.notes, *_zone_notes(relation.derived, used)),
        ),
        replace(profile, skipped=tuple(filter(worth_saying, profile.skipped))),
    )


def _with_parts(population: Population, options: Options) -> Population:
    """Add each column's parts, then those of the fields among them, and so on."""
    waiting = [each for each in population.features if each.name not in options.categorical]
    waiting += _nested(population)
    while waiting:
        relation = population.relation
        parts = [part for each in waiting for part in parts_of(relation, each)]
        if not parts:
            break
        population = _extended(population, parts, options)
        waiting = list(population.relation.columns[len(relation.columns) :])
        # Fields and seconds stand for their column, and are skipped in its place if need be.
        replaced = {
            name
            for each in population.relation.derived
            if each.recipe != "sql"
            for name in each.inputs
        }
        kept = tuple(each for each in population.skipped if each.column not in replaced)
        population = replace(population, skipped=kept)
    return population


def _nested(population: Population) -> list[Column]:
    relation, skipped = population.relation, population.skipped
    return [
        each for each in relation.columns if shape_of(each) and Skipped.unsupported(each) in skipped
    ]


def _extended(
    population: Population, derived: Sequence[DerivedColumn], options: Options
) -> Population:
    """Add those of the derived columns that are wanted, and whose names are free."""
    traits, before = traits_of(population.engine.dialect), population.relation
    taken = {traits.fitted(each.name).casefold() for each in before.columns}
    wanted = []
    for each in derived:
        key = traits.fitted(each.name).casefold()
        if key not in taken and each.name not in options.ignore:
            taken.add(key)
            wanted.append(each)
    room = max(MOST_COLUMNS - len(before.columns), 0)
    notes = population.notes
    if left_out := wanted[room:]:
        notes += (
            Message(
                f"{counted(len(left_out), 'derived column')}, from {left_out[0].name!r} on, "
                f"would pass the limit of {MOST_COLUMNS:,} columns.",
                "Choose fewer columns with --query.",
            ),
        )
    relation = before.with_derived(wanted[:room])
    added = relation.columns[len(before.columns) :]
    return replace(
        population,
        relation=relation,
        notes=notes,
        features=population.features + tuple(each for each in added if each.kind is not Kind.OTHER),
        skipped=population.skipped
        + tuple(Skipped.unsupported(each) for each in added if each.kind is Kind.OTHER),
    )


def _with_several_values(population: Population, profile: Profile) -> list[Column]:
    """Find the lists, and the text columns that hold free text."""
    distinct = {each.column: np.inf for each in profile.skipped if each.reason == UNIQUE_TEXT}
    for each in profile.columns:
        if isinstance(each, Categories) and each.column.kind is Kind.TEXT:
            has_breaks = any(set(str(value)) & set(";|, ") for value in each.values)
            if has_breaks or each.rare_share:
                distinct[each.column.name] = each.distinct
    patterns = {
        name: pattern
        for least, pattern in _FREE_TEXT
        for name in distinct
        if distinct[name] >= least
    }
    texts = []
    for name, pattern in patterns.items():
        text = sql("CAST(:x AS TEXT)", x=population.field(name))
        query = sql(
            "SELECT sum(CASE WHEN :test THEN n ELSE 0 END), sum(n) FROM :rows WHERE :text <> ''",
            test=written("matches", population.engine.dialect, text, pattern),
            text=text,
            rows=population.rows([name]),
        )
        [(free, present)] = population.engine.rows(query)
        if present and free >= _FREE_SHARE * float(present):
            texts.append(population.relation.column(name))
    return [*(each for each in _nested(population) if shape_of(each) == "list"), *texts]


def _with_members(
    population: Population, columns: Sequence[Column], options: Options
) -> tuple[Population, int]:
    """Add some of the columns' items and words, and say how many others were looked at."""
    derived: dict[str, DerivedColumn] = {}
    looked_at = 0
    for found in sorted(columns, key=lambda each: population.relation.position(each.name)):
        recipe = member_recipe(population.relation, found)
        if recipe is None or found.name in options.categorical:
            continue
        counts = _member_counts(population, found, recipe)
        looked_at += len(counts)
        if not counts and recipe != "word":
            old, new = (
                Skipped.unsupported(found),
                Skipped(found.name, "a list with no frequent item"),
            )
            skipped = tuple(new if each == old else each for each in population.skipped)
            population = replace(population, skipped=skipped)
        for value in sorted(_chosen(counts, population), key=str.swapcase):
            # Items may differ in case alone, which names may not.
            candidate = member(found, recipe, value)
            if candidate.name.casefold() in derived:
                candidate = member(found, recipe, value, quoted=True)
            derived.setdefault(candidate.name.casefold(), candidate)
    if not derived:
        return population, 0
    extended = _extended(population, [*derived.values()], options)
    # Searching a text or list costs too much to repeat in every scan.
    return replace(extended, relation=extended.relation.materialised()), looked_at - len(derived)


def _member_counts(population: Population, found: Column, recipe: str) -> dict[str, list[float]]:
    """Count the rows of each class that have each frequent word or item."""
    members = sql(
        "SELECT :each AS member, cls, n, w FROM :rows",
        each=each_member(population.field(found.name), recipe, population.engine.dialect),
        rows=population.rows([found.name]),
    )
    counts = sql(
        "SELECT member, cls, sum(w) AS w, sum(sum(n)) OVER (PARTITION BY member) AS n"
        " FROM :members WHERE member IS NOT NULL GROUP BY member, cls",
        members=aliased(members),
    )
    smallest_class = min(population.totals.rows[population.totals.rows > 0])
    query = sql(
        "SELECT member, cls, w FROM (SELECT *, dense_rank() OVER (ORDER BY n DESC, :text) AS place"
        " FROM :counts WHERE n >= :least) AS ranked WHERE place <= :most",
        counts=aliased(counts),
        text=sql('CAST(member AS TEXT) COLLATE "binary"'),
        least=max(_FEWEST_ROWS, int(_LEAST_SHARE * smallest_class)),
        most=MOST_CANDIDATES,
    )
    rows = population.engine.rows(query)
    if recipe == "word":
        # In some locales, an engine lowers the case of ASCII alone.
        rows = [(word.lower(), *rest) for word, *rest in rows if not _EMPTY_WORD.fullmatch(word)]
    return {str(value): sizes for value, sizes in sorted(by_class(population, rows).items())}


def _chosen(counts: dict[str, list[float]], population: Population) -> list[str]:
    """Choose the commonest, then those with the largest chi-square against the classes."""
    if len(counts) <= MOST_KEPT:
        return list(counts)
    observed = np.array([*counts.values()])
    classes = population.totals.weight * population.weight_scale
    sizes = observed.sum(axis=1)
    shares = sizes / classes.sum()
    expected = np.outer(shares, classes)
    spread = expected * (1 - shares[:, None])
    terms = np.divide((observed - expected) ** 2, spread, out=0 * spread, where=spread > 1e-9)
    by_size = np.argsort(-sizes.round(6), kind="stable")
    by_association = by_size[np.argsort(-terms.sum(axis=1).round(6)[by_size], kind="stable")]
    kept = list(dict.fromkeys([*by_size[:COMMONEST], *by_association]))[:MOST_KEPT]
    values = list(counts)
    return [values[at] for at in kept]


def _zone_notes(derived: Sequence[DerivedColumn], used: set[str]) -> list[Message]:
    zoned = {
        name: each.time_zone
        for each in derived
        for name in each.inputs
        if each.time_zone and each.name in used
    }
    return [
        Message(
            f"The hour, weekday and month of {name!r} are in {zone}.",
            "Choose another zone with --time-zone." if zone == "UTC" else None,
        )
        for name, zone in zoned.items()
    ]
