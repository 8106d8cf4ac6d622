"""The search for the least coarse release that an audit passes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from subdisc_sql.columns import Column, Kind
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.anonymity import measure_anonymity
from subdisc_sql.methods.auditing.assessment import AuditPlan, KnownSurfaces
from subdisc_sql.methods.auditing.leak_test import LeakTest
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.recoding import (
    Recoding,
    generalisation_hierarchy,
    information,
    with_small_groups_blanked,
)
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, aliased, column, named, sql, without_nan
from subdisc_sql.results.protection import Action, Change
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import joined_with_and

# Each column's level in its generalisation hierarchy. A column that is not listed is as it was.
Levels = Mapping[str, int]


@dataclass
class GeneralisationSearch:
    """Generalises columns until no attack is near a limit, then restores what it can.

    `releases` are the same table, once for each sensitive column.
    """

    releases: Sequence[Release]
    keep: Collection[str]
    _hierarchies: dict[str, list[Recoding]] = field(default_factory=dict)
    # What the latest audit, of these levels, found out about each column.
    _audited: Levels = field(default_factory=dict)
    _surfaces: KnownSurfaces = field(default_factory=lambda: defaultdict(dict))
    # The columns of each danger so far, with their levels at the time.
    _failed: set[tuple[tuple[str, int], ...]] = field(default_factory=set)

    @property
    def relation(self) -> Relation:
        return self.releases[0].relation

    @property
    def options(self) -> AuditOptions:
        return self.releases[0].options

    def run(self) -> Levels:
        self._check_aim()
        floor = self._best_for_groups()
        levels = self._restored(self.coarsened_until_safe(floor), floor)
        if all(self._recoding(each.name, levels).is_dropped for each in self._columns):
            raise InputError(
                f"Every column gives {self.options.sensitive} away, however coarse it is made, so "
                "nothing was written. Accept more risk with --max-advantage and --max-lift."
            )
        return levels

    def coarsened_until_safe(self, levels: Levels) -> Levels:
        """Raise levels until a full audit passes. Quick audits of what changed come first."""
        changed: Collection[str] | None = [each.name for each in self.relation.columns]
        while (unsafe_sets := self._unsafe_sets(levels, changed)) or changed is not None:
            before, levels = levels, self.step(levels, unsafe_sets)
            changed = [name for name in levels if levels[name] != before.get(name, 0)] or None
        return levels

    def step(self, levels: Levels, unsafe_sets: Sequence[Sequence[str]]) -> Levels:
        """Coarsen columns of each dangerous set: those that tell most for what they hold."""

        def priority(name: str) -> float:
            here = self._hierarchy(name)[levels.get(name, 0)]
            return (here.leakage + 1e-5) / here.entropy

        chosen: set[str] = set()
        for names in sorted(unsafe_sets, key=len):
            if not (free := [name for name in names if name not in self.keep]):
                raise InputError(
                    f"{joined_with_and(names)} may give {joined_with_and(self._private)} away, and "
                    "--keep forbids changing that, so nothing was written."
                )
            if chosen.isdisjoint(free):
                free.sort(key=priority, reverse=True)
                chosen.update(free[: max(len(free) // limits.COLUMNS_PER_STEP, 1)])
        return {**levels, **{name: levels.get(name, 0) + 1 for name in sorted(chosen)}}

    def query(
        self, own: Mapping[str, Recoding], source: Sql, extra: Mapping[str, Sql] | None = None
    ) -> Sql:
        """The release, and any `extra` expressions on the source."""
        values = {name: each.value for name, each in own.items()} | dict(extra or {})
        fields = [
            value if value == column(name) else named(value, name) for name, value in values.items()
        ]
        template = "SELECT :fields FROM :source" + " WHERE :wanted" * (
            "where" in self.options.mining
        )
        query = sql(template, fields=fields, source=source, wanted=self.releases[0].rows.condition)
        quasi = [name for name in self.options.quasi if name in own]
        blanked = [name for name in self._by_entropy if name in own]
        if not blanked:
            return query
        return with_small_groups_blanked(
            query, list(values), quasi, blanked, self.options.min_k or 1
        )

    def in_source_order(self, levels: Levels) -> Sql:
        """The release's query, in the order of the source even where rows are grouped."""
        if not self._by_entropy:
            return self.query(self.recodings(levels), self.relation.source)
        place = self.relation.unused_name("place")
        return sql(
            "SELECT :fields FROM :rows ORDER BY :place",
            fields=list(map(column, self.recodings(levels))),
            rows=aliased(
                self.query(
                    self.recodings(levels),
                    self.relation.source,
                    {place: self.relation.engine.row_ordinal([])},
                )
            ),
            place=column(place),
        )

    def options_for(self, levels: Levels, options: AuditOptions) -> AuditOptions:
        """The options for auditing the release, which has only the wanted rows and columns."""
        own = self.recodings(levels)
        mining = {
            key: value for key, value in options.mining.items() if key not in ("where", "ignore")
        }
        mining["categorical"] = tuple(name for name in mining.get("categorical", ()) if name in own)
        quasi = tuple(name for name in options.quasi if name in own)
        return replace(options, mining=mining, quasi=quasi, min_k=options.min_k if quasi else None)

    def changes(self, levels: Levels, only: Collection[str] | None = None) -> tuple[Change, ...]:
        engine, own = self.relation.engine, self.recodings(levels)
        sources = [each for each in self._columns if only is None or each.name in only]
        originals = {
            self.relation.unused_name(f"before{at}"): _comparable(each)
            for at, each in enumerate(sources)
        }
        with engine.scratch_scope():
            rows = engine.materialise(self.query(own, self.relation.source, originals))
            before = information(engine, rows, [(column(name), column(name)) for name in originals])
            pairs = [
                (
                    column(name),
                    _comparable(own[each.name].released)
                    if each.name in own
                    else sql("CAST(NULL AS INTEGER)"),
                )
                for name, each in zip(originals, sources, strict=True)
            ]
            after = information(engine, rows, pairs)
        return tuple(
            Change(
                each.name,
                _action(own.get(each.name), blanks),
                values,
                left,
                blanks,
                round(kept / whole, 9) if whole > 1e-12 else 1.0,
            )
            for each, (whole, values, _), (kept, left, blanks) in zip(
                sources, before, after, strict=True
            )
        )

    @property
    def _private(self) -> list[str]:
        return [each.options.sensitive for each in self.releases]

    @cached_property
    def _columns(self) -> list[Column]:
        """The columns that are up for release, apart from the private ones."""
        relation, left_out = self.relation, {*self._private, *self.options.mining.get("ignore", ())}
        return [
            x
            for x in relation.columns
            if x.name not in left_out and x.name in (relation.only or [x.name])
        ]

    @cached_property
    def _plans(self) -> list[AuditPlan]:
        return [AuditPlan.of(each, self._surfaces) for each in self.releases]

    @cached_property
    def _by_entropy(self) -> list[str]:
        """The quasi-identifiers that may be blanked. Those that part rows most come first."""
        rows = self.releases[0].rows
        names = [
            each.name
            for each in rows.features
            if each.name in self.options.quasi and each.name not in self.keep
        ]
        found = information(
            rows.engine, rows.rows(names), [(rows.field(name),) * 2 for name in names]
        )
        return [
            name
            for _, name in sorted(zip((-round(each[0], 9) for each in found), names, strict=True))
        ]

    def _check_aim(self) -> None:
        """Refuse what no recoding can give."""
        rows, options = self.releases[0].rows, self.options
        for name in (*self.keep, *options.quasi):
            if self.relation.column(name).kind is Kind.OTHER and name in options.quasi:
                raise InputError(f"--quasi cannot group by {name!r}, which is nested.")
        for name in set(self.keep) & set(options.mining.get("ignore", ())):
            raise InputError(f"{name!r} cannot be both --keep and --ignore, which leaves it out.")
        for plan in self._plans:
            for found in plan.assess([each.name for each in self._columns], only_tables_of=()):
                if found.doubts:
                    raise InputError(
                        f"The {rows.size:,} rows are too few to show that any release is safe, so "
                        f"nothing was written. {found.doubts[0]}"
                    )
        kept = tuple(name for name in options.quasi if name in self.keep)
        k = measure_anonymity(rows, replace(options, quasi=kept)).k if kept else rows.size
        if k < (options.min_k or 0):
            group = (
                f"a group of {joined_with_and(kept)}, which --keep forbids changing,"
                if kept
                else "the table"
            )
            raise InputError(
                f"--min-k {options.min_k} cannot be met: {group} has only {k:,} rows. "
                "Nothing was written."
            )

    def _hierarchy(self, name: str) -> list[Recoding]:
        if name not in self._hierarchies:
            progress_log.info("Finding ways to coarsen %s", name)
            source = self.relation.column(name)

            def own(rows: Population) -> Population:
                return one_spelling_each(replace(rows, features=(source,)))

            secrets = [secret for plan in self._plans for secret, _ in plan.secrets]
            tested = [(own(each.population), each.leak_test(self.options)) for each in secrets]
            is_label = name in self.options.mining.get("categorical", ())
            self._hierarchies[name] = generalisation_hierarchy(
                source, own(self.releases[0].rows), tested, is_label
            )
        return self._hierarchies[name]

    def _recoding(self, name: str, levels: Levels) -> Recoding:
        level = levels.get(name, 0)
        return self._hierarchy(name)[level] if level else Recoding(self.relation.column(name))

    def recodings(self, levels: Levels) -> dict[str, Recoding]:
        """The recoding of each column that is released."""
        wanted = {*self._private, *(each.name for each in self._columns)}
        every = (self._recoding(x.name, levels) for x in self.relation.columns if x.name in wanted)
        return {each.column.name: each for each in every if not each.is_dropped}

    def _unsafe_sets(
        self, levels: Levels, changed: Collection[str] | None
    ) -> list[tuple[str, ...]]:
        """The sets of columns that may fail a full audit, or a quick one of what has `changed`."""
        engine = self.relation.engine
        own = {name: each.as_numbers() for name, each in self.recodings(levels).items()}
        progress_log.info("Auditing with %d columns changed", sum(map(bool, levels.values())))
        # Which cells are blanked depends on all the quasi-identifiers.
        changed = None if changed is None else {*changed, *self._by_entropy}
        stale = {name for name, _ in levels.items() ^ self._audited.items()} | {*self._by_entropy}
        for known, name in product(self._surfaces.values(), stale):
            known.pop(name, None)
        self._audited = levels
        # The file holds the ranges as labels, which an audit pairs one by one.
        labels = {name: len(each.middles) + 1 for name, each in own.items() if each.middles}
        unsafe_sets = []
        with engine.scratch_scope():
            source = engine.materialise(self.query(own, self.relation.source))
            columns = tuple(each.released for each in own.values())
            relation = replace(
                self.relation,
                source=source,
                columns=columns,
                row_id=engine.row_id(columns),
                derived=(),
                only=(),
            )
            for release in self.releases:
                options = self.options_for(levels, release.options)
                plan = AuditPlan.of(Release(relation, options), self._surfaces)
                secrets = [
                    (secret, surface.also_by_value(labels)) for secret, surface in plan.secrets
                ]
                for found in replace(plan, secrets=secrets).assess(only_tables_of=changed):
                    unsafe_sets += found.unsafe_sets(LeakTest.may_fail)
        self._failed |= {
            tuple((name, levels.get(name, 0)) for name in each) for each in unsafe_sets
        }
        return unsafe_sets

    def _best_for_groups(self) -> Levels:
        """Widen each quasi-identifier for as long as that saves more, in blanks, than it costs."""

        def information_kept(tried: Levels) -> float:
            return sum(each.information_kept for each in self.changes(tried, self._by_entropy))

        levels: Levels = {}
        best = information_kept(levels) if self._by_entropy else 0.0
        for name in self._by_entropy:
            start = levels
            for level in range(1, len(self._hierarchy(name)) - 1):
                if self._hierarchy(name)[level].entropy + len(self._by_entropy) - 1 <= best:
                    break
                if (found := information_kept(tried := {**start, name: level})) > best:
                    levels, best = tried, found
        return levels

    def _restored(self, levels: Levels, floor: Levels) -> Levels:
        """Lower levels again where later changes have made room, the largest gains first."""

        def gain(move: tuple[str, int]) -> float:
            return (
                self._hierarchy(move[0])[move[1]].entropy - self._recoding(move[0], levels).entropy
            )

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
            quick_left -= 1
            if not self._unsafe_sets(tried, [name]):
                full_left -= 1
                if not self._unsafe_sets(tried, None):
                    levels = tried
        return levels


def _comparable(source: Column) -> Sql:
    value = without_nan(column(source.name), source.kind)
    return sql("CAST(:x AS TEXT)", x=value) if source.kind is Kind.OTHER else value


def _action(recoding: Recoding | None, blanks: int) -> Action:
    if recoding is None:
        return "dropped"
    if recoding.groups is None:
        return "blanked" if blanks else "unchanged"
    return "merged" if recoding.middles is None else "ranges"
