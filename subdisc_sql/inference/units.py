"""Giving a population its unit: the one that `--unit` names, or else the one that its rows show."""

from collections.abc import Sequence
from dataclasses import replace

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.model.units import NO_UNIT, Unit
from subdisc_sql.queries.build import Sql, column, sql, without_nan
from subdisc_sql.results.rule_set import Run
from subdisc_sql.sources.derived import with_named
from subdisc_sql.sources.population import Population


def with_unit(
    population: Population, options: Options, outcomes: Sequence[Sql] | None = None
) -> Population:
    """The population with its unit, if it has one. A unit's column is no longer a feature.

    `outcomes` are numbers on the source's columns that may be alike within a unit. By default
    they are the target's.
    """
    if options.unit is None or options.unit == NO_UNIT:
        return population
    return _by_column(population, options.unit)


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
    return with_unit(population, Options(unit=asked))


def recording_unit(run: Run, population: Population) -> Run:
    """The run, with the population's unit and how many of them it has."""
    if (unit := population.unit) is None:
        return run
    return replace(run, unit=unit.column, unit_noun=unit.noun, units=count_units(population))


def count_units(population: Population) -> int:
    if population.unit is None:
        return population.size
    query = sql(
        "SELECT count(DISTINCT u), sum(CASE WHEN u IS NULL THEN n ELSE 0 END) FROM :rows",
        rows=population.rows(extra={"u": population.unit.key}),
    )
    [(keys, alone)] = population.engine.rows(query)
    return int(keys) + int(alone or 0)


def _by_column(population: Population, name: str) -> Population:
    relation = with_named(population.relation, name)
    if relation is None:
        raise unknown("column", name, [each.name for each in population.relation.columns])
    held = relation.column(name)
    if held.kind is Kind.OTHER:
        raise InputError(f"--unit cannot group by {name!r}, which holds {held.type_name} values.")
    return replace(
        population,
        relation=relation,
        unit=Unit(without_nan(column(name), held.kind), name, name),
        features=tuple(each for each in population.features if each.name != name),
    )
