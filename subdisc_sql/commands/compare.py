"""`compare`: from a metric and two periods to the segments that account for its move."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import needed
from subdisc_sql.commands.keywords import CompareKeywords
from subdisc_sql.commands.result import Result
from subdisc_sql.counting.features.offers import profile_with_offers
from subdisc_sql.errors import InputError
from subdisc_sql.inference.units import recording_unit, with_unit
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.axes import describing_cells
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.methods.comparing.decomposition import DENOMINATOR, ROWS, Decomposition
from subdisc_sql.methods.comparing.margin import change_margin
from subdisc_sql.methods.comparing.periods import open_periods
from subdisc_sql.methods.comparing.segments import TestedBox, find_segments
from subdisc_sql.model.conditions import Conjunction, predicate, simplified
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.options import COMPARING, MINING, Comparing, Options
from subdisc_sql.progress import Deadline, progress_log
from subdisc_sql.results.rule_set import Combine, Rule, RuleSet, Run
from subdisc_sql.sources.options import READING, split_options
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.sources.targets import labelled_rows
from subdisc_sql.targets.base import Figures, defined
from subdisc_sql.targets.move import PERIODS, MoveTarget

# A sum this small beside another is what rounding leaves of zero.
_ZERO = 1e-12
_LARGEST = 1e60


@takes(COMPARING, READING)
def compare(
    source: Any,
    after_source: Any = None,
    *,
    name: str | None = None,
    **options: Unpack[CompareKeywords],
) -> Result:
    """Say how far a metric moved between two periods, and which segments account for it.

    The periods are the rows of `source` that meet `before` and `after`, or else all of `source`
    and all of `after_source`. Each option is a flag of `subdisc compare`. Nothing is stored until
    `Result.save`.
    """
    reading, others = split_options(options)
    given = checked(COMPARING, others)
    asked = Comparing(**{key: given[key] for key in given.keys() & Comparing.__annotations__})
    if asked.metric is None:
        raise InputError('Say what moved with --metric, such as "sum(revenue)" or "avg(churned)".')
    shared = {key: given[key] for key in given.keys() & MINING.keys()}
    resolved = replace(Options(derive=True, target=asked.metric, top=asked.top), **shared)
    with open_periods(source, after_source, asked, reading) as (relation, periods):
        population = labelled_rows(relation, resolved, partial(MoveTarget.between, periods))
        with population.engine.scratch_scope():
            population = with_unit(population, resolved)
            run = recording_unit(_explained(population, resolved), population)
    stored = {key: value for key, value in resolved.to_dict().items() if key in COMPARING}
    # By these two, `rows` finds the rows that were counted.
    stored |= {"target": asked.metric, "within_sql": run.population}
    return Result(replace(run, name=name, options=stored | vars(asked)))


def _explained(population: Population, options: Options) -> Run:
    target, deadline = population.target, Deadline(options.time_limit)
    assert isinstance(target, MoveTarget)
    for period, rows in zip(PERIODS, population.totals.rows, strict=True):
        if not rows:
            raise InputError(f"{target.name!r} has no value {period}: it is missing in every row.")
    progress_log.info("Profiling %d columns", len(population.features))
    counted, profile = profile_with_offers(one_spelling_each(population), options)
    relation = counted.relation
    cells, skipped, notes = describing_cells(counted, target, profile, options.keep)
    _check_sums(target, cells.totals)
    found = find_segments(cells, target.is_ratio, options, deadline) if cells.grid.axes else []
    segments, account = _listed(cells, found, target, options.top)
    rules = []
    for at, segment in enumerate(segments):
        conditions = simplified(cells.grid.conditions(segment.box))
        test = relation.source_sql(predicate(conditions, nan_columns=profile.nan_columns))
        rules.append(_rule(account, at, segment, conditions, test))
    figures = {"metric": target.name, **_run_figures(account, cells, counted, target)}
    rule_set = RuleSet(
        target.name,
        population.size,
        tuple(rules),
        Combine.ADD,
        mean=figures["change"],
        default_mean=figures["unexplained"],
        uncovered_rows=round(account.rest[ROWS].sum()),
        target_type=target.type_name,
        figures=figures,
    )
    wanted = [*rule_set.columns, *(each.name for each in population.relation.derived)]
    notes = [*relation.notes, *counted.notes, *notes]
    if deadline.was_hit:
        notes.append("The time limit cut the search short: these are the best segments so far.")
    return Run(
        replace(rule_set, derived=needed(relation.derived, wanted)),
        method="compare",
        source=relation.description,
        population=relation.source_sql(population.condition),
        options={},
        read_options=relation.read_options,
        source_version=relation.version,
        exact=False,
        timed_out=deadline.was_hit,
        skipped=(*counted.skipped, *skipped),
        rows_without_target=population.rows_without_target,
        notes=tuple(notes),
        kind="compare",
    )


def _check_sums(target: MoveTarget, totals: Floats) -> None:
    if ((totals != 0) & ~((abs(totals) > 1 / _LARGEST) & (abs(totals) < _LARGEST))).any():
        raise InputError(
            f"The sums of {target.name!r} are too large or too small to square. "
            "Rescale the metric, as in sum(x / 1e100)."
        )
    bottoms = np.abs(totals[DENOMINATOR])
    for period, bottom in zip(PERIODS, bottoms, strict=True):
        if bottom <= _ZERO * bottoms.max():
            raise InputError(
                f"The denominator of {target.name!r} adds up to zero {period}, so it has no ratio "
                "to compare. Compare its sums one at a time."
            )


def _listed(
    cells: Cells, found: Sequence[TestedBox], target: MoveTarget, top: int
) -> tuple[list[TestedBox], Decomposition]:
    """The segments that are worth listing, in rank order, and their account."""
    is_mix = np.array([each.is_volume and target.is_ratio for each in found], dtype=bool)
    account = Decomposition(
        *cells.by_pattern([each.box for each in found]), target.is_ratio, is_mix
    )
    # The cells may be a sample, whose sums do not cancel as those of all rows do.
    _check_sums(target, account.total)
    strongest = sorted(range(len(found)), key=lambda at: round(found[at].log_p, 6))
    listed = account.worth_listing(strongest, top)
    return [found[at] for at in listed], account.of(listed)


def _rule(
    account: Decomposition, at: int, segment: TestedBox, conditions: Conjunction, test: str
) -> Rule:
    figures, size = _segment_figures(account, at, segment), round(account.own[at, ROWS].sum())
    return Rule(
        rank=at + 1,
        conditions=conditions,
        predicate=test,
        size=size,
        coverage=size / float(account.total[ROWS].sum()),
        quality=float(account.importance[at]),
        votes=(figures["contribution"],),
        mean=figures["contribution"],
        p_value=math.exp(segment.log_p),
        p_adjusted=math.exp(min(segment.log_p + segment.correction, 0)),
        extras=figures,
    )


def _segment_figures(account: Decomposition, at: int, segment: TestedBox) -> Figures:
    sums = account.own[at]
    contribution = float(account.contributions[at])
    rate, mix = account.effects[:, at].tolist()
    reason = "volume" if segment.is_volume else "rate"
    if account.is_ratio:
        reason = "mix" if abs(mix) > abs(rate) and segment.is_volume else "rate"
    if not sums[ROWS].all():
        reason = "vanished" if sums[ROWS, 0] else "appeared"
    return {
        **_in_periods(account, sums),
        "contribution": contribution,
        **_effects(account, rate, mix),
        **dict(zip(("share_before", "share_after"), account.shares(sums).tolist(), strict=True)),
        "reason": reason,
        "against": contribution * account.change < 0,
    }


def _run_figures(
    account: Decomposition, cells: Cells, population: Population, target: MoveTarget
) -> Figures:
    explained, is_paired = account.contributions.tolist(), cells.is_paired
    rest = _in_periods(account, account.rest)
    return {
        **_in_periods(account, account.total),
        "change": account.change,
        # A sum's noise hangs on whether its number of rows is itself chance, which no table says.
        "change_margin": change_margin(population, target, cells)
        if account.is_ratio and not is_paired
        else None,
        "unexplained": account.change - math.fsum(explained),
        **_effects(account, account.rate_effects.sum(), account.mix_effects.sum()),
        **{f"rest_{key}": value for key, value in rest.items()},
        "verdict": _verdict(account),
        "noise": "cells" if is_paired else "units" if population.unit else "rows",
    }


def _in_periods(account: Decomposition, sums: Floats) -> Figures:
    figures = zip(PERIODS, account.metric(sums), sums[ROWS].tolist(), strict=True)
    return {
        key: value
        for period, metric, rows in figures
        for key, value in ((period, defined(metric)), (f"rows_{period}", round(rows)))
    }


def _effects(account: Decomposition, rate: float, mix: float) -> Figures:
    effects = {"rate_effect": float(rate), "mix_effect": float(mix)}
    return effects if account.is_ratio else dict.fromkeys(effects)


def _verdict(account: Decomposition) -> str:
    if not account.fires.size:
        return "alike"
    if not account.is_ratio or not account.change:
        return "segments"
    moves = np.diff(account.metric(np.array([*account.own, account.rest])))[:, 0] / account.change
    rate_part = account.rate_effects.sum() / account.change
    moves = moves[~np.isnan(moves)]
    if len(moves) > 1 and moves.max() < -_ZERO and rate_part < 0:
        return "simpson"
    return "mix" if abs(rate_part) < limits.ONLY_MIX else "segments"
