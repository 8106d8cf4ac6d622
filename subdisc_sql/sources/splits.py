"""Stratified, seeded folds and holdouts that depend on the rows, not on their order.

Each class's rows are shuffled by a hash of their content and their ordinal among duplicates,
then dealt out like cards. Duplicates thus fall independently. Spreading them evenly would make
every part a copy of the others, and noise would seem to hold on unseen rows.

The parts share one scratch table, which lasts until the caller's `scratch_scope` ends.
"""

from dataclasses import replace

from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, column, named, sql
from subdisc_sql.sources.dealing import Deal, dealt_rows
from subdisc_sql.sources.population import Population

_SHARE_STEPS = 1_000_000


def folds(population: Population, count: int, seed: int) -> list[tuple[Population, Population]]:
    """A (train, test) pair for each fold. A class with few rows is absent from some tests."""
    dealt, fold = numbered_folds(population, count, seed)
    return [without_and_with(dealt, fold, index) for index in range(count)]


def numbered_folds(population: Population, count: int, seed: int) -> tuple[Population, Sql]:
    """The whole population, and its column of fold numbers from 0."""
    if count > population.size:
        raise InputError(
            f"{population.relation.description} has {population.size:,} rows, too few for "
            f"{count:,} folds. Lower --folds."
        )
    return _dealt(population, Deal(widths=(1,) * count, stride=1, seed=seed))


def holdout(population: Population, share: float, seed: int) -> tuple[Population, Population]:
    """The rows to learn from, and the `share` of each class that is held out."""
    held = round(share * _SHARE_STEPS)
    dealt, part = _dealt(population, Deal((held, _SHARE_STEPS - held), stride=held, seed=seed))
    return without_and_with(dealt, part, 0)


def without_and_with(dealt: Population, part: Sql, index: int) -> tuple[Population, Population]:
    return (
        replace(dealt, condition=sql(":part <> :index", part=part, index=index)),
        replace(dealt, condition=sql(":part = :index", part=part, index=index)),
    )


def _dealt(population: Population, deal: Deal) -> tuple[Population, Sql]:
    """The population on a scratch table, and that table's column of part numbers."""
    relation = population.relation
    part, copies = (relation.unused_name(f"subdisc_{name}") for name in ("part", "copies"))
    fields = [named(column(f"s{at}"), each.name) for at, each in enumerate(relation.columns)]
    fields.append(named(column("part"), part))
    if population.count:
        fields.append(named(column("copies"), copies))
    query = sql("SELECT :fields FROM :rows", fields=fields, rows=dealt_rows(population, deal))
    scratch = population.engine.materialise(query)
    columns = population.engine.columns(scratch)
    copy = replace(
        relation,
        source=scratch,
        # A scratch table may widen a type, but rules must keep the source's kinds.
        columns=relation.columns + columns[len(relation.columns) :],
        row_id=population.engine.row_id(columns),
    )
    count = column(copies) if population.count else None
    return replace(population, relation=copy, condition=sql("TRUE"), count=count), column(part)
