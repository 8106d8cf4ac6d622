"""Cross-validation: learning on all folds but one and testing on that one, for each in turn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

from subdisc_sql.engines.base import Engine
from subdisc_sql.errors import InputError
from subdisc_sql.inference.splits import numbered_folds, without_and_with
from subdisc_sql.inference.units import count_units
from subdisc_sql.progress import counting_down
from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.sources.population import Population

# Past every seed that a user may give, so that no two seeds share a repeat.
_SEED_STEP = 2**31

_Found = TypeVar("_Found")


class Fold(NamedTuple):
    """The rows to learn from and to test on. `repeat` and `number` count from 1."""

    repeat: int
    number: int
    train: Population
    test: Population


@dataclass(frozen=True)
class FoldAssignment:
    """A `population`'s rows, or its units, assigned in turn to `slices` of each of the `folds`.

    `rows` has them in a scratch table with their `part`. Slices let the one shuffle give samples
    too. Rules learn from the `training` rows, which are about `most_rows` if that is set.
    """

    population: Population
    rows: Population
    training: Population
    part: Sql
    folds: int
    slices: int
    seed: int
    most_rows: int | None = None

    @classmethod
    def of(cls, population: Population, folds: int, seed: int, slices: int = 1) -> Self:
        """With fewer units than folds, each unit is a fold."""
        description = population.relation.description
        if folds > population.size:
            raise InputError(
                f"{description} has {population.size:,} rows, too few for {folds:,} folds. "
                "Lower --folds."
            )
        if (folds := min(folds, count_units(population))) < 2:
            raise InputError(f"{description} has one unit, so no other is left to test on.")
        rows, part = numbered_folds(population, folds * slices, seed)
        return cls(population, rows, rows, part, folds, slices, seed)

    def sampled(self, most_rows: int | None) -> Self:
        """The same folds, with about so many training rows, from every fold and class alike."""
        if most_rows is None or self.rows.size <= most_rows:
            return self
        # So many of the slices, evenly spread: a rare class fills only a few neighbouring ones.
        drawn = sql(
            "SELECT * FROM :rows WHERE (:part - :part % :folds) * :kept % :parts < :kept * :folds",
            rows=self.rows.relation.source,
            part=self.part,
            folds=self.folds,
            parts=self.slices * self.folds,
            kept=max(self.slices * most_rows // self.rows.size, 1),
        )
        relation = replace(self.rows.relation, source=self.rows.engine.materialise(drawn))
        return replace(self, training=replace(self.rows, relation=relation), most_rows=most_rows)

    def split(self, share: float) -> tuple[Population, Population]:
        """About this share of the rows, and the others."""
        end = max(round(share * self.slices * self.folds), 1)
        return without_and_with(self.rows, sql(":part >= :end", part=self.part, end=end))

    def each_fold(self, repeat: int = 1) -> list[Fold]:
        """A class with few rows is absent from some tests."""
        tests = (
            sql(":part % :folds = :at", part=self.part, folds=self.folds, at=at)
            for at in range(self.folds)
        )
        return [
            Fold(
                repeat,
                number,
                train=without_and_with(self.training, is_held)[0],
                test=without_and_with(self.rows, is_held)[1],
            )
            for number, is_held in enumerate(tests, 1)
        ]

    def shuffled(self, times: int) -> Self:
        """The assignment of a later repeat."""
        seed = self.seed + times * _SEED_STEP
        return self.of(self.population, self.folds, seed, self.slices).sampled(self.most_rows)


def cross_validate(
    assignment: FoldAssignment,
    work: Callable[[Fold], _Found],
    repeats: int = 1,
    *,
    side_by_side: bool = False,
) -> dict[tuple[int, int], _Found]:
    """What `work` finds on each fold, by repeat and number. Each later repeat shuffles anew.

    Folds run `side_by_side` only where the engine can, and their training rows are no sample.
    """

    def run(fold: Fold) -> None:
        found[fold.repeat, fold.number] = work(fold)

    def on_session(session: Engine, fold: Fold) -> None:
        run(fold._replace(train=fold.train.on(session), test=fold.test.on(session)))

    engine, found = assignment.rows.engine, dict[tuple[int, int], _Found]()
    with counting_down("the folds", lambda: len(found) / (repeats * assignment.folds)):
        for repeat in range(repeats):
            with engine.scratch_scope():
                shuffled = assignment.shuffled(repeat) if repeat else assignment
                if side_by_side:
                    engine.map(on_session, shuffled.each_fold(repeat + 1))
                else:
                    for fold in shuffled.each_fold(repeat + 1):
                        run(fold)
    return {place: found[place] for place in sorted(found)}
