"""Whether an experiment's arms can be compared, and which columns may describe its segments.

Where chance chose the arm, nothing that was known beforehand differs between the arms. A column
that does differ restates the arm, or was recorded after the treatment, or shows that there was no
such chance. A segment on either of the first two kinds has a false effect.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Skipped, with_inputs
from subdisc_sql.counting.bitmap.items import Item, make_items
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.counting.patterns import Moments, count_firings
from subdisc_sql.inference.segments import Counted, infer
from subdisc_sql.inference.tests import FEWEST_UNITS, even_split_log_p
from subdisc_sql.inference.units import count_units
from subdisc_sql.methods.adjustment import NUISANCE_LEVEL, nuisance_options
from subdisc_sql.model.conditions import Conjunction, describe
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, column, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.classes import ClassTarget
from subdisc_sql.text import listed

# Rows are of one arm if all but this share are, as a few are always logged wrongly.
_STRAY_SHARE = 0.01
# A treatment seldom moves a later outcome so far that it correlates with the arm by this much.
_STRONG_CORRELATION = 0.2
# Without randomisation most columns differ between the arms, and not just this share of them.
_FEW_COLUMNS = 1 / 3
# Nobody plans a split that is this near to even without being so.
_NEARLY_EVEN = 0.08
# The customary level for a mismatch of the sample ratio, which every experiment is tested for.
_UNEVEN_LEVEL = 0.001


@dataclass(frozen=True)
class _Imbalance:
    """The condition on which a column differs most between the arms.

    `treated` is the share of its rows that are treated, and `treated_elsewhere` that of the other
    rows. The correlations are absolute.
    """

    item: Item
    treated: float
    treated_elsewhere: float
    restates_arm: bool
    with_arm: float
    with_outcome: float

    @property
    def marks_treated(self) -> bool:
        """Whether it has values that only treated rows have."""
        return max(self.treated, self.treated_elsewhere) >= 1 - _STRAY_SHARE

    @property
    def marks_control(self) -> bool:
        return min(self.treated, self.treated_elsewhere) <= _STRAY_SHARE


def with_comparable_arms(population: Population, arm: Sql, options: Options) -> Population:
    """The population without the columns that follow from its `arm`, and with what to say of it."""
    tests = tuple(sql(":arm = :number", arm=arm, number=number) for number in (1, 0))
    arms = replace(population, target=ClassTarget("arm", ("treated", "control"), tests))
    own = replace(nuisance_options(options), bins=Options.bins, intervals=False, negations=False)
    with population.engine.scratch_scope():
        offered, profile = profile_with_derived(arms, own)
        found = _imbalances(offered, population, profile, own)
    share = float(arms.totals.weight[0] / arms.totals.weight.sum())
    derived = offered.relation.derived
    names = {each.name for each in population.features} - set(options.keep)
    dropped: dict[str, Skipped] = {}
    notes = [*_uneven_split(arms)]
    for each, reason, message in _verdicts(found, len(profile.columns), share):
        for name in sorted(with_inputs(derived, [each.item.column]) & names - dropped.keys()):
            dropped[name] = Skipped(name, reason)
            notes += [message] if message else []
    return replace(
        population,
        features=tuple(each for each in population.features if each.name not in dropped),
        skipped=(*population.skipped, *dropped.values()),
        notes=(*population.notes, *dict.fromkeys(notes)),
    )


def _verdicts(
    found: Sequence[_Imbalance], columns: int, share: float
) -> Iterator[tuple[_Imbalance, str, Message | None]]:
    """Each column to leave out, why, and any message. Those of unrandomised arms all stay."""
    for each in found:
        if each.restates_arm:
            yield each, "restates the arm", None
        elif each.marks_treated:
            yield each, "differs only after the treatment", None
        elif each.marks_control:
            side = "where" if each.treated <= _STRAY_SHARE else "outside"
            warning = Message.warning(
                f"next to no row {side} {describe(each.item.conditions)} is treated. If those rows "
                "are another arm, or could not be treated, they are no fair control.",
                "Leave them out with --control or --where.",
            )
            yield each, "has rows of the control arm alone", warning
    mild = [
        each
        for each in found
        if not (each.restates_arm or each.marks_treated or each.marks_control)
    ]
    are_few = len(mild) <= _FEW_COLUMNS * (columns - len(found) + len(mild))
    if mild and all(
        each.with_arm < _STRONG_CORRELATION and (are_few or each.with_outcome > each.with_arm)
        for each in mild
    ):
        message = _later_outcomes(mild, share)
        yield from ((each, "seems to be a later outcome", message) for each in mild)


def _later_outcomes(found: Sequence[_Imbalance], share: float) -> Message:
    first, names = max(found, key=lambda each: each.with_arm), [x.item.column for x in found]
    differs, it = ("differs", "it") if len(names) == 1 else ("differ", "them")
    return Message(
        f"{listed(names)} {differs} a little between the arms, as a later outcome would, so no "
        f"segment uses {it}: where {describe(first.item.conditions)}, {first.treated:.0%} are "
        f"treated, against {share:.0%} overall. Only what was known beforehand must not differ.",
        "--ignore says that a column came later, and --keep that it was known beforehand.",
    )


def _imbalances(
    arms: Population, population: Population, profile: Profile, options: Options
) -> list[_Imbalance]:
    """The columns that differ between the arms by more than chance allows."""
    items, totals = make_items(profile, options), arms.totals.weight * arms.weight_scale
    correlations = [round(abs(_correlation(each.counts, totals)), 9) for each in items]
    by_strength = sorted(
        range(len(items)), key=lambda at: (correlations[at], -items[at].counts.sum().round(6), -at)
    )
    log_level = math.log(NUISANCE_LEVEL / max(len(items), 1))
    # A chi-square below this is far from significant, so most runs count nothing more.
    best = [
        at
        for at in sorted({items[at].column: at for at in by_strength}.values())
        if correlations[at] ** 2 * arms.size > -log_level
    ]
    if not best:
        return []
    rules = [items[at].conditions for at in best]
    counted = Counted(count_firings(rules, arms).by_rule, arms.everything)
    log_p = infer(arms, rules, np.zeros(len(rules), dtype=np.int64), counted).log_p_two_sided
    with_outcome = _outcome_correlations(
        replace(arms, target=population.target.nuisances[1]), rules
    )
    pure = {each.column.name for each in profile.columns if _has_one_arm_to_a_value(each)}
    found = []
    for place, at in enumerate(best):
        item = items[at]
        restates = item.column in pure or correlations[at] >= 1 - 2 * _STRAY_SHARE
        if restates or log_p[place] <= log_level:
            inside, outside = (float(x[0] / x.sum()) for x in (item.counts, totals - item.counts))
            found.append(
                _Imbalance(item, inside, outside, restates, correlations[at], with_outcome[place])
            )
    return found


def _correlation(inside: Floats, totals: Floats) -> float:
    """Of a condition and the arm, from the rows of each arm that meet it, and of all."""
    outside = totals - inside
    margins = inside.sum() * outside.sum() * totals.prod()
    return float(inside[0] * outside[1] - inside[1] * outside[0]) / math.sqrt(max(margins, 1e-300))


def _outcome_correlations(outcome: Population, rules: Sequence[Conjunction]) -> list[float]:
    """Of each condition and the outcome."""
    moments = Moments(outcome, rules)
    excess = moments.sums([*map(moments.test, rules)], [column("score")])[:, 0]
    share = count_firings(rules, outcome).by_rule.weight / outcome.everything.weight
    query = sql("SELECT sum(w * score * score) / sum(w) FROM :rows", rows=outcome.rows())
    [(variance,)] = outcome.engine.rows(query)
    spread = np.sqrt(np.maximum(variance * share * (1 - share), 1e-300))
    return list(np.abs(excess / outcome.everything.weight / spread).round(9).tolist())


def _has_one_arm_to_a_value(profile: Categories | Histogram) -> bool:
    if not isinstance(profile, Categories):
        return False
    counts = np.vstack([profile.counts, profile.missing])
    # A value of one row has one arm whatever the column is.
    counts = counts[counts.sum(axis=1) >= FEWEST_UNITS]
    return bool(counts.min(axis=1).sum() < _STRAY_SHARE * counts.sum(axis=0).min())


def _uneven_split(arms: Population) -> Iterator[Message]:
    """Warn of a split that seems meant to be even, and is further from it than chance allows."""
    (treated, control), noun = arms.totals.rows.round().astype(int).tolist(), "rows"
    if arms.unit:
        units = [count_units(arms.of_classes([index])) for index in (0, 1)]
        # Otherwise it is the rows that were assigned, and units lie in both arms.
        if sum(units) <= (1 + _STRAY_SHARE) * count_units(arms):
            (treated, control), noun = units, arms.unit.noun
    share = treated / (treated + control)
    is_chance = even_split_log_p(treated, control) > math.log(_UNEVEN_LEVEL)
    if abs(share - 0.5) < _NEARLY_EVEN and not is_chance:
        yield Message.warning(
            f"the split is further from even than chance allows: {treated:,} treated and "
            f"{control:,} control {noun} ({share:.1%} treated). If it was meant to be even, one "
            "arm has lost or gained some, and the effect may be false."
        )
