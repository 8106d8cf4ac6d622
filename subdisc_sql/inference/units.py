"""Giving a population its unit: the one that `--unit` names, or else the one that its rows show."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

import numpy as np
from sqlglot import exp

from subdisc_sql.columns import Kind, with_inputs
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.inference.tests import FEWEST_UNITS
from subdisc_sql.inference.unit_blocks import blocks_named, blocks_of, find_blocks
from subdisc_sql.inference.unit_census import Census, key_of, source_columns
from subdisc_sql.inference.unit_copies import ORIGINAL_ROWS, find_copies
from subdisc_sql.inference.unit_drift import short_blocks
from subdisc_sql.inference.unit_keys import find_keys, parent_keys
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.model.units import NO_UNIT, Unit
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.results.provenance import Provenance
from subdisc_sql.results.rule_set import Run
from subdisc_sql.sources.derived import with_named
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import columns_in
from subdisc_sql.sources.scratch_rows import target_columns

# Fewer rows cannot hold enough units of several rows.
_FEWEST_ROWS = 20
_MOST_CLASSES = 4

_Run = TypeVar("_Run", bound=Provenance)


class _Needs(NamedTuple):
    tested: set[str]
    seeks_blocks: bool
    needs_keys: bool


def with_unit(
    population: Population,
    options: Options,
    metric: Sql | None = None,
    *,
    tested: Collection[str] = (),
    seeks_blocks: bool = True,
    needs_keys: bool = True,
) -> Population:
    """The population with its unit, if it has one. A unit's column is no longer a feature.

    The outcome that may be alike within a unit is the target's. Where the classes are two periods,
    it is the `metric`, a number on the source's columns. The unit must be able to test the columns
    that are `tested`. A caller that has allowed for time itself `seeks_blocks` of it no more.
    One that never groups or splits by unit `needs_keys` for no copies, which spares a sort.
    """
    asked = options.unit
    if asked == NO_UNIT:
        return population
    if asked is None or (asked == ORIGINAL_ROWS and not population.relation.has_column(asked)):
        needs = _Needs({*tested, *options.keep}, seeks_blocks, needs_keys)
        return _searched(population, options, metric, needs)
    if not population.relation.has_column(asked) and (blocks := blocks_named(asked)):
        name, length, tick = blocks
        if not (held := population.relation.column(name)).kind.is_temporal:
            raise InputError(f"Blocks of time need dates, but {name!r} holds {held.kind} values.")
        return replace(population, unit=blocks_of(held, length, tick))
    return _by_column(population, asked)


def with_unit_of(run: Run, population: Population, given: str | None = None) -> Population:
    """New rows with the run's unit, or the `given` one. Without its column, they show their own."""
    asked = given or run.unit_noun or run.options.get("unit")
    if not given and run.unit and with_named(population.relation, run.unit) is None:
        lacking = Message.warning(
            f"The data lacks {run.unit!r}, the run's unit. If its rows share units too, the "
            "ranges are too narrow and rules hold too easily.",
            "Name its column with --unit.",
        )
        population, asked = replace(population, notes=(*population.notes, lacking)), None
    return with_unit(population, Options(unit=asked, keep=tuple(run.rule_set.columns)))


def recording_unit(run: _Run, population: Population) -> _Run:
    """The run, with the population's unit and how many of them it has."""
    if (unit := population.unit) is None:
        return run
    notes, units = run.notes, count_units(population)
    if units < FEWEST_UNITS:
        fact = f"The rows hold only {units} of {unit.noun}, and a test needs {FEWEST_UNITS} units."
        notes += (Message.warning(fact, "Name a finer unit with --unit, or use --unit none."),)
    return replace(run, unit=unit.column, unit_noun=unit.noun, units=units, notes=notes)


def count_units(population: Population) -> int:
    if population.unit is None or population.copies > 1:
        return population.size // population.copies
    query = sql(
        "SELECT count(DISTINCT u), sum(CASE WHEN u IS NULL THEN n ELSE 0 END) FROM :rows",
        rows=population.rows(extra={"u": population.unit.key}),
    )
    [(keys, alone)] = population.engine.rows(query)
    return int(keys) + int(alone or 0)


def _outcomes(population: Population, options: Options) -> list[Sql]:
    """Each row's score, or else its largest classes. An arm may have been drawn by unit."""
    if scores := list(population.score_fields.values()):
        return scores + list(population.target.values[:1] if options.treatment else ())
    largest = np.argsort(-population.totals.rows, kind="stable")
    return [
        sql("CASE WHEN :test THEN 1 ELSE 0 END", test=population.class_tests[at])
        for at in largest[: min(len(largest) - 1, _MOST_CLASSES) or 1]
    ]


def _searched(
    population: Population, options: Options, metric: Sql | None, needs: _Needs
) -> Population:
    """Of a key, blocks of time and copies, the unit that inflates a variance most."""
    if population.size < _FEWEST_ROWS:
        return population
    progress_log.info("Looking for rows that share a unit")
    outcomes = _outcomes(population, options)
    measured, periods = (outcomes, []) if metric is None else ([metric], outcomes)
    screen = Census.of(population, measured, periods)
    found = _best_unit(screen, population, options, needs) if screen.outcomes else population
    if screen.share < 1:
        population.engine.drop(cast(exp.Table, screen.population.relation.source))
    return found


def _best_unit(
    screen: Census, population: Population, options: Options, needs: _Needs
) -> Population:
    copies = find_copies(screen, population)
    repeats = copies.design_effect if copies else 1
    relation = population.relation
    read = (columns_in(each, relation) for each in screen.outcomes)
    of_target = with_inputs(relation.derived, target_columns(population).union(*read))
    # Whoever asks for rules on a column takes it for a feature.
    taken = {*of_target, *options.keep, *options.categorical, options.count, options.weight}
    columns = source_columns(population)
    free = [each for each in columns if each.name not in taken]
    keys = find_keys(screen, population, free, copies)
    dates = [each for each in columns if each.kind.is_temporal and needs.seeks_blocks]
    in_time = screen.over(copies.originals if copies and dates else population).without_periods()
    blocks = max(
        filter(None, (find_blocks(in_time, each) for each in dates)),
        key=lambda each: each.design_effect,
        default=None,
    )
    # One customer's rows are often close in time too, so blocks must matter clearly more.
    if blocks and (not keys or blocks.design_effect * repeats > 1.25 * keys[0].design_effect):
        unit = blocks.unit
        # A period or an arm may itself drift, and cannot be left out.
        if blocks.shorter and not (screen.periods or population.target.nuisances):
            shorter = short_blocks(in_time, blocks.shorter, options)
            unit = shorter if shorter and not needs.tested & shorter.untested else unit
        found = replace(population, unit=unit)
    elif keys:
        found = _by_column(population, keys[0].column.name)
    elif copies:
        found = copies.as_units(needs.needs_keys)
    else:
        return population
    others = {each.column.name for each in keys}
    if keys:
        others |= {x.name for x in parent_keys(screen.over(population), keys[0].column, free)}
    features = (replace(x, is_key=True) if x.name in others else x for x in found.features)
    return replace(found, features=tuple(features), notes=(*found.notes, _note(found)))


def _note(population: Population) -> Message:
    unit = population.unit
    if unit is None or unit.column is None:
        fact = "Some rows are copies of others, so a row and its copies are tested as one."
    elif unit.column == unit.noun:
        fact = f"Rows that share a value of {unit.column!r} are alike, so they are tested as one."
    else:
        fact = f"Rows that are close in {unit.column!r} are alike, so a block is tested as one."
        if unit.untested:
            fact += " The outcome drifts over time, which the rules may leave unexplained."
            return Message(fact, f'To use the columns that drift too, add --unit "{unit.noun}".')
    return Message(fact, "Name another unit with --unit COL, or none with --unit none.")


def _by_column(population: Population, name: str) -> Population:
    relation = with_named(population.relation, name)
    if relation is None:
        raise unknown("column", name, [each.name for each in population.relation.columns])
    held = relation.column(name)
    if held.kind is Kind.OTHER:
        raise InputError(f"--unit cannot group by {name!r}, which holds {held.type_name} values.")
    population = replace(population, relation=relation)
    return replace(
        population,
        unit=Unit(key_of(population, held), name, name, held.kind),
        features=tuple(each for each in population.features if each.name != name),
    )
