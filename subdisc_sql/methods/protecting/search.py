"""The search for the least coarse release that an audit passes with a margin."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing.anonymity import failed_gates, measure_anonymity
from subdisc_sql.methods.auditing.assessment import AuditPlan, KnownSurfaces
from subdisc_sql.methods.auditing.leak_test import LeakTest
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.methods.auditing.scorecards import usable_factors
from subdisc_sql.methods.protecting import limits
from subdisc_sql.methods.protecting.hierarchies import Coarsening, Level
from subdisc_sql.methods.protecting.hierarchy_files import HierarchyFile
from subdisc_sql.methods.protecting.loss import BeforeAndAfter, information
from subdisc_sql.methods.protecting.rankings import columns_ranking_too_well
from subdisc_sql.methods.protecting.recipe import Draft, Recipe
from subdisc_sql.methods.protecting.recoding import Form, Recoding
from subdisc_sql.model.declarations import flag
from subdisc_sql.progress import progress_log
from subdisc_sql.results.audit import IdentifierKind
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import joined_with_and

# Each column's level in its generalisation hierarchy. A column that is not listed is as it was.
Levels = Mapping[str, int]

# The search shuffles by another seed than the audit of the written file.
_SEED_STEP = 1009
_MORE_RISK = "accept more risk with --max-advantage and --max-lift"


@dataclass
class GeneralisationSearch:
    """Generalises columns until no attack is near a limit, then restores what it can.

    `releases` are the same table, once for each sensitive column. `given` are the run's options.
    """

    releases: Sequence[Release]
    given: Mapping[str, Any]
    identifiers: Mapping[str, IdentifierKind]
    files: Mapping[str, HierarchyFile]
    _hierarchies: dict[str, list[Level]] = field(default_factory=dict)
    # What the latest audit, of these levels, found out about each column.
    _audited: Levels = field(default_factory=dict)
    _surfaces: KnownSurfaces = field(default_factory=lambda: defaultdict(dict))
    # The columns of each danger so far, with their levels at the time.
    _failed: set[tuple[tuple[str, int], ...]] = field(default_factory=set)
    # What was measured of the groups, by the levels of the quasi-identifiers.
    _kept: dict[tuple[int, ...], float] = field(default_factory=dict)
    _largest_t: dict[tuple[int, ...], float] = field(default_factory=dict)

    def run(self) -> Levels:
        self._check_aim()
        start = dict.fromkeys(self.identifiers, 1)
        floor = self._leaving_some_quasi(self._best_for_groups(start), start)
        return self._restored(self.coarsened_until_safe(floor), floor)

    def check_something_is_left(self, levels: Levels) -> None:
        if all(self._level(name, levels).recoding.is_dropped for name in self._names):
            cause = f"gives {self._options.sensitive} away, however coarse it is made"
            cause = "identifies people" if self.identifiers.keys() >= {*self._names} else cause
            raise InputError(
                f"Every column {cause}, so nothing was written. Publish totals in place of rows, "
                f"or {_MORE_RISK}."
            )

    def coarsened_until_safe(self, levels: Levels) -> Levels:
        """Raise levels until a full audit passes. Quick audits of what changed come first."""
        changed: Collection[str] | None = self._names
        levels = self._within_max_t(levels)
        while (unsafe_sets := self._unsafe_sets(levels, changed)) or changed is not None:
            before, levels = levels, self._within_max_t(self.step(levels, unsafe_sets))
            changed = [name for name in levels if levels[name] != before.get(name, 0)] or None
        return levels

    def step(self, levels: Levels, unsafe_sets: Sequence[Sequence[str]]) -> Levels:
        """Coarsen columns of each dangerous set: those that tell most for what they hold."""

        def priority(name: str) -> float:
            here = self._hierarchy(name)[levels.get(name, 0)]
            return (here.leakage + 1e-5) / here.entropy

        chosen: set[str] = set()
        for names in sorted(unsafe_sets, key=len):
            if not (free := [name for name in names if name not in self._keep]):
                raise InputError(
                    f"{joined_with_and(names)} may give {joined_with_and(self._private)} away, and "
                    "--keep forbids changing that, so nothing was written. Take it out of --keep, "
                    f"or {_MORE_RISK}."
                )
            if chosen.isdisjoint(free):
                free.sort(key=priority, reverse=True)
                chosen.update(free[: max(len(free) // limits.COLUMNS_PER_STEP, 1)])
        return {**levels, **{name: levels.get(name, 0) + 1 for name in sorted(chosen)}}

    def draft(self, levels: Levels) -> Draft:
        wanted = {*self._private, *self._names}
        columns = tuple(
            self._level(name, levels).recoding if name in wanted else Recoding(name, Form.DROPPED)
            for name in (each.name for each in self._relation.columns)
        )
        return Draft(Recipe(self._private, self.given, columns, self._by_entropy), self.releases)

    @property
    def _relation(self) -> Relation:
        return self.releases[0].relation

    @property
    def _options(self) -> AuditOptions:
        return self.releases[0].options

    @property
    def _keep(self) -> Collection[str]:
        return tuple(self.given.get("keep", ()))

    @property
    def _private(self) -> tuple[str, ...]:
        return tuple(each.options.sensitive for each in self.releases)

    @cached_property
    def _names(self) -> list[str]:
        return offered_columns(self.releases[0])

    @cached_property
    def _plans(self) -> list[AuditPlan]:
        """Those of the table as it is, on the rows that an audit of the release will attack."""
        draft = self.draft(dict.fromkeys(self._dropped_outright, 1))
        units = ((x, replace(x.options, unit=draft.options_of(x).unit)) for x in self.releases)
        return [AuditPlan.of(replace(x, options=own, earlier_survey=x.survey)) for x, own in units]

    @cached_property
    def _dropped_outright(self) -> set[str]:
        """The identifiers of which no coarser form is wanted."""
        dates = (x.name for x in self._relation.columns if x.kind.is_temporal)
        return self.identifiers.keys() - {*dates, *self.files, *self._options.quasi}

    @cached_property
    def _by_entropy(self) -> tuple[str, ...]:
        """The quasi-identifiers that vary and may be blanked, by how much they part rows."""
        rows, free = self.releases[0].rows, {*self._options.quasi} - {*self._keep}
        names = [each.name for each in rows.features if each.name in free]
        found = information(rows.engine, rows.rows(names), [(rows.field(x),) * 2 for x in names])
        ranked = sorted(zip((-round(each[0], 9) for each in found), names, strict=True))
        return tuple(name for entropy, name in ranked if entropy)

    def _check_aim(self) -> None:
        """Refuse what no recoding can give."""
        options = self._options
        for name in (*self._keep, *self.files, *options.quasi):
            if (held := self._relation.column(name)).kind is Kind.OTHER and name in options.quasi:
                raise InputError(f"--quasi cannot group by {name!r}, which holds {held.type_name}.")
        for name in set(self._keep) & set(options.mining.get("ignore", ())):
            raise InputError(f"{name!r} cannot be both --keep and --ignore, which leaves it out.")
        for name in self.files:
            if name in self._keep or name not in self._names:
                raise InputError(f"--hierarchy names {name!r}, which is not to be recoded.")
            self._hierarchy(name)
        for plan in self._plans:
            for found in plan.assess(self._names, only_tables_of=()):
                if found.doubts:
                    raise InputError(
                        f"The {plan.people.rows.size:,} {'people' if plan.is_drawn else 'rows'} "
                        "are too few to show that any release is safe, so nothing was written. "
                        f"{found.doubts[0]} Add more, merge rare values of the secret, or raise "
                        "--max-advantage."
                    )
        kept = tuple(name for name in options.quasi if name in self._keep)
        for release in self.releases if options.quasi else ():
            coarsest = replace(release.options, quasi=kept)
            for failure in failed_gates(measure_anonymity(release.people, coarsest), coarsest):
                way_out = f", or take {joined_with_and(kept)} out of --keep" if kept else ""
                raise InputError(
                    f"The limits on groups cannot be met, so nothing was written. {failure} Ask "
                    f"for less{way_out}."
                )

    def _hierarchy(self, name: str) -> list[Level]:
        if name in self._dropped_outright:
            return [Level(Recoding(name)), Level(Recoding(name, Form.DROPPED), entropy=0.0)]
        if name not in self._hierarchies:
            progress_log.info("Finding ways to coarsen %s", name)
            source, options = self._relation.column(name), self._options

            def own(rows: Population) -> Population:
                return one_spelling_each(rows.with_columns(features=[source]))

            secrets = [secret for plan in self._plans for secret, _ in plan.secrets]
            factors = usable_factors(self._plans[0].secrets[0][1].coarse)
            others = [x for x in factors if x.released not in (name, *self.identifiers)]
            self._hierarchies[name] = Coarsening(
                source,
                own(self.releases[0].rows),
                self.releases[0].survey,
                [(own(each.population), each.leak_test(options)) for each in secrets],
                others[: limits.MOST_LIKENESS_COLUMNS],
                self.files.get(name),
                Form.YEAR if name in self.identifiers else Form.DAY,
            ).hierarchy()
        return self._hierarchies[name]

    def _level(self, name: str, levels: Levels) -> Level:
        return self._hierarchy(name)[at] if (at := levels.get(name)) else Level(Recoding(name))

    def _unsafe_sets(
        self, levels: Levels, changed: Collection[str] | None
    ) -> list[tuple[str, ...]]:
        """The sets of columns that may fail a full audit, or a quick one of what has `changed`."""
        draft = self.draft(levels)
        progress_log.info("Auditing with %d columns changed", sum(map(bool, levels.values())))
        # Which cells are blanked depends on all the quasi-identifiers.
        changed = None if changed is None else {*changed, *self._by_entropy}
        stale = {name for name, _ in levels.items() ^ self._audited.items()} | {*self._by_entropy}
        for known, name in product(self._surfaces.values(), stale):
            known.pop(name, None)
        self._audited = levels
        unsafe_sets: list[tuple[str, ...]] = []
        with self._relation.engine.scratch_scope():
            relation = draft.materialised()
            for release in self.releases:
                options = _with_other_seed(draft.options_of(release))
                plan = AuditPlan.of(Release(relation, options), self._surfaces)
                # The rankings cost less than the learners, so they come first.
                if changed is None:
                    unsafe_sets += filter(self._can_change, columns_ranking_too_well(plan))
                if changed is not None or not unsafe_sets:
                    for found in plan.assess(only_tables_of=changed):
                        unsafe_sets += filter(
                            self._can_change, found.unsafe_sets(LeakTest.may_fail)
                        )
                        # Kept columns need no margin, but a leak of theirs ends the search.
                        unsafe_sets += found.unsafe_sets(lambda *_: False)
        if self._options.min_l:
            # Cells are then blanked by their secret, so a column's blanks may leak through the
            # fault of any quasi-identifier.
            blanked = tuple(draft.blanked)
            unsafe_sets = [blanked if {*each} <= {*blanked} else each for each in unsafe_sets]
        self._failed |= {
            tuple((name, levels.get(name, 0)) for name in each) for each in unsafe_sets
        }
        return unsafe_sets

    def _can_change(self, names: Sequence[str]) -> bool:
        return any(name not in self._keep for name in names)

    def _quasi_levels(self, levels: Levels) -> tuple[int, ...]:
        return tuple(levels.get(name, 0) for name in self._by_entropy)

    def _quasi_left(self, levels: Levels) -> list[str]:
        return [x for x in self._by_entropy if not self._level(x, levels).recoding.is_dropped]

    def _kept_of_quasi(self, levels: Levels) -> float:
        """The shares of their information that are left after blanking, added up."""
        if (key := self._quasi_levels(levels)) not in self._kept:
            with self._relation.engine.scratch_scope():
                changes = BeforeAndAfter.of(self.draft(levels), self._by_entropy).changes({})
            self._kept[key] = sum(each.information_kept for each in changes)
        return self._kept[key]

    def _best_for_groups(self, levels: Levels) -> Levels:
        """Widen each quasi-identifier for as long as that saves more, in blanks, than it costs."""
        best, floor = self._kept_of_quasi(levels) if self._by_entropy else 0.0, levels
        # The first were chosen beside columns that have since been widened, so they go again.
        for name in [*self._by_entropy, *self._by_entropy[:-1]]:
            start = levels
            others = sum(self._level(x, start).entropy for x in self._by_entropy if x != name)
            for level in range(floor.get(name, 0), len(self._hierarchy(name)) - 1):
                if self._hierarchy(name)[level].entropy + others <= best:
                    break
                if level == start.get(name, 0):
                    continue
                if (found := self._kept_of_quasi(tried := {**start, name: level})) > best:
                    levels, best = tried, found
        return levels

    def _excess_t(self, levels: Levels) -> float:
        if (limit := self._options.max_t) is None:
            return 0.0
        if (key := self._quasi_levels(levels)) not in self._largest_t:
            groups = self.draft(levels).anonymity()
            self._largest_t[key] = max((found.t for found, _ in groups), default=0)
        return max(self._largest_t[key] - limit, 0)

    def _within_max_t(self, start: Levels) -> Levels:
        """Each step widens the quasi-identifier that lowers t most for its cost."""

        def widened(name: str) -> Levels:
            return {**levels, name: levels.get(name, 0) + 1}

        def worth(name: str) -> float:
            cost = self._level(name, levels).entropy - self._level(name, widened(name)).entropy
            return max(excess - self._excess_t(widened(name)), 1e-6) / (cost + 1e-9)

        levels = start
        while excess := self._excess_t(levels):
            levels = widened(max(self._quasi_left(levels), key=worth))
        return start if levels is start else self._leaving_some_quasi(levels, start)

    def _leaving_some_quasi(self, found: Levels, start: Levels) -> Levels:
        """The levels that were `found` for the limits on groups, unless they leave just one group.

        One group meets any limit, and is not what was asked for. Joining groups harms no limit, so
        if some columns can meet them together, then one of those can alone.
        """
        names, is_one_kept = self._quasi_left(start), {*self._keep} & {*self._options.quasi}
        if is_one_kept or not names or self._kept_of_quasi(found):
            return found
        dropped = {name: len(self._hierarchy(name)) - 1 for name in names}
        alone = (
            {**start, **dropped, name: level}
            for name in names
            for level in range(start.get(name, 0), dropped[name])
        )
        best = max((x for x in alone if not self._excess_t(x)), key=self._kept_of_quasi, default={})
        if best and self._kept_of_quasi(best):
            return best
        limits_set = (
            x for x in ("min_k", "min_l", "max_t") if getattr(self._options, x) is not None
        )
        raise InputError(
            "The limits on groups cannot be met unless nothing is left of "
            f"{joined_with_and(names)}, so nothing was written. Ask for less with "
            f"{' or '.join(map(flag, limits_set))}, or put --ignore in the place of --quasi."
        )

    def _restored(self, levels: Levels, floor: Levels) -> Levels:
        """Lower levels again where later changes have made room, the largest gains first."""

        def gain(move: tuple[str, int]) -> float:
            return self._hierarchy(move[0])[move[1]].entropy - self._level(move[0], levels).entropy

        moves = {
            (name, to)
            for name, at in levels.items()
            for to in (floor.get(name, 0), at - 1)
            if floor.get(name, 0) <= to < at
        }
        quick_left, full_left = limits.QUICK_AUDITS_TO_RESTORE, limits.FULL_AUDITS_TO_RESTORE
        for name, level in sorted(sorted(moves), key=gain, reverse=True):
            tried = {**levels, name: level}
            has_failed = any(
                all(tried.get(x, 0) <= at for x, at in each)
                for each in self._failed
                if name in dict(each)
            )
            if has_failed or gain((name, level)) <= 0 or not (quick_left and full_left):
                continue
            if self._excess_t(tried):
                continue
            quick_left -= 1
            if not self._unsafe_sets(tried, [name]):
                full_left -= 1
                if not self._unsafe_sets(tried, None):
                    levels = tried
        return levels


def offered_columns(release: Release) -> list[str]:
    """The columns that are up for release, apart from the private ones."""
    relation, options = release.relation, release.options
    left_out = {options.sensitive, *options.also_sensitive, *options.mining.get("ignore", ())}
    names = (each.name for each in relation.columns)
    return [x for x in names if x not in left_out and x in (relation.only or [x])]


def _with_other_seed(options: AuditOptions) -> AuditOptions:
    mining = {**options.mining, "seed": (options.seed + _SEED_STEP) % 2**31}
    return replace(options, mining=mining)
