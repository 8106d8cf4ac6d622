"""Products and ratios inside a sum, as in `gross - hours * rate - allowance`.

They are too many to fit at once. So each is tried beside the plain columns, from sums of products
that SQL counts, and only the few that explain much of what is left become terms of a formula.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.engines.base import Engine
from subdisc_sql.inference.subsets import EXACT
from subdisc_sql.methods.auditing import limits
from subdisc_sql.queries.build import Sql, aliased, call, column, literal, sql

# Two places in a row's vector of values, which stand for their product. Place 0 holds 1.
_Pair = tuple[int, int]


class MixedTerm(NamedTuple):
    first: str
    operator: str
    second: str

    def value(self, numbers: Mapping[str, Sql]) -> Sql:
        template = ":a * :b" if self.operator == "*" else ":a / NULLIF(:b, 0)"
        return sql(template, a=numbers[self.first], b=numbers[self.second])


class MixedForm(NamedTuple):
    """The secret as a sum that has these `terms` too, and is divided by the column `divisor`."""

    terms: tuple[MixedTerm, ...]
    divisor: str | None


def find_mixed_form(
    engine: Engine, rows: Sql, secret: Sql, numbers: Mapping[str, Sql]
) -> MixedForm | None:
    """The form that leaves at most half of what a plain sum of the `numbers` leaves."""
    values = [secret, *(sql("COALESCE(:x, 0)", x=each) for each in numbers.values())]
    sums = [sql(each, x=x) for x in values for each in ("max(abs(:x))", "min(abs(:x))")]
    query = "SELECT count(*), :sums FROM :rows WHERE :y IS NOT NULL"
    [(size, *ends)] = engine.rows(sql(query, sums=sums, rows=rows, y=secret))
    if size < 4 * (len(values) + limits.MOST_MIXED_TERMS):
        return None
    scaled = [sql(":x / :c", x=x, c=float(c or 1)) for x, c in zip(values, ends[::2], strict=True)]
    names = dict(enumerate(numbers, 2))
    terms = {
        (a, b): MixedTerm(names[a], "*", names[b])
        for a, b in combinations_with_replacement(names, 2)
    }
    vector = [literal(1.0), *scaled]
    for b in names if 2 * len(names) <= limits.MOST_MIXED_NUMBERS else ():
        if least := ends[2 * b - 1]:
            terms |= {(a, len(vector)): MixedTerm(names[a], "/", names[b]) for a in names if a != b}
            vector.append(sql(":c / :x", c=float(least), x=values[b - 1]))
    vectors = sql(
        "SELECT :vector AS v FROM :rows WHERE :y IS NOT NULL",
        vector=exp.Array(expressions=vector),
        rows=rows,
        y=secret,
    )
    search = _TermSearch(engine, aliased(vectors), [0, *names], list(terms), {})
    divisor, chosen = search.run(int(size))
    if not (divisor or chosen):
        return None
    return MixedForm(tuple(map(terms.__getitem__, chosen)), names.get(divisor))


@dataclass
class _TermSearch:
    """Forward selection among the `candidates`, beside all the `plain` places.

    Place 1 is the secret. Its product with a column is the target of a sum that the column divides.
    """

    engine: Engine
    vectors: Sql
    plain: Sequence[int]
    candidates: Sequence[_Pair]
    _sums: dict[tuple[int, ...], float]

    def run(self, size: int) -> tuple[int, list[_Pair]]:
        """The place of the divisor, which is 0 for none, and the terms."""
        base, targets = [(0, at) for at in self.plain], [(1, at) for at in self.plain]
        self._count(
            [
                *product([*base, *targets], [*base, *self.candidates]),
                *((each, each) for each in (*targets, *self.candidates)),
            ]
        )
        total, squares = self._products([(1, 0)], [(0, 0), (1, 0)])[0]
        if (scatter := squares - total**2 / size) <= EXACT * squares:
            return 0, []

        def unexplained(target: _Pair, chosen: Sequence[_Pair]) -> tuple[float, Floats]:
            """As a share of the secret's variance: now, and with each candidate added."""
            divisor = self._products([(0, target[1])], [(0, target[1])])[0, 0] / size
            now, after = self._residuals(target, [*base, *chosen])
            return (
                (now / scatter / divisor, after / scatter / divisor) if divisor else (1, after + 1)
            )

        first = {each: unexplained(each, []) for each in targets}
        plain = first[1, 0][0]
        # Among forms that fit within the tolerance, that without a divisor is the simplest.
        enough = limits.FORMULA_TOLERANCE**2
        target = min(
            targets, key=lambda each: max(first[each][1].min(), enough) * (1 + (each != (1, 0)))
        )
        (left, after), chosen = first[target], list[_Pair]()
        while left > EXACT and after.min() < (1 - limits.LEAST_TERM_GAIN) * left:
            chosen.append(self.candidates[int(after.round(12).argmin())])
            if (left := after.min()) <= EXACT or len(chosen) == limits.MOST_MIXED_TERMS:
                break
            self._count(list(product(chosen[-1:], self.candidates)))
            left, after = unexplained(target, chosen)
        # Multiplying by a column makes any fit look good, so a divisor must be borne out exactly.
        is_exact = left <= 1 - limits.EXACT_FORMULA_SHARE
        return (target[1], chosen) if 2 * left < plain and (is_exact or not target[1]) else (0, [])

    def _residuals(self, target: _Pair, terms: Sequence[_Pair]) -> tuple[float, Floats]:
        others = [target, *self.candidates]
        across = self._products(terms, others)
        solved = np.linalg.lstsq(self._products(terms, terms), across, rcond=1e-13)[0]
        squares = np.array([self._sums[_key(each, each)] for each in others])
        own = squares - (across * solved).sum(axis=0)
        shared = self._products([target], others)[0] - across[:, 0] @ solved
        gains = np.where(own > EXACT * squares, shared**2 / np.maximum(own, 1e-300), 0)
        return max(float(own[0]), 0), np.maximum(own[0] - gains[1:], 0)

    def _products(self, rows: Sequence[_Pair], columns: Sequence[_Pair]) -> Floats:
        return np.array([[self._sums[_key(a, b)] for b in columns] for a in rows])

    def _count(self, wanted: Sequence[tuple[_Pair, _Pair]]) -> None:
        keys = sorted({_key(a, b) for a, b in wanted} - self._sums.keys())
        if not keys:
            return
        places = dict(zip("ijkl", np.array(keys).T + 1, strict=True))
        query = sql(
            "SELECT item, sum(:i * :j * :k * :l) FROM :vectors CROSS JOIN :wanted GROUP BY item",
            vectors=self.vectors,
            wanted=aliased(
                self.engine.inline_table({"item": np.arange(len(keys)), **places}), "wanted"
            ),
            **{name: call("list_extract", column("v"), column(name)) for name in places},
        )
        self._sums |= {keys[int(at)]: total for at, total in self.engine.matrix(query)}


def _key(first: _Pair, second: _Pair) -> tuple[int, ...]:
    return tuple(sorted((*first, *second)))
