"""How to get many items' words from few tests of the rows, which are the costly part.

`x > t` is made from `x <= t`. A text column's values are numbered, and each bit of that number
is one test: 15 values take 4. The items are then put together a word at a time.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from subdisc_sql.queries.build import Sql, column, folded, sql
from subdisc_sql.rules.columns import Kind
from subdisc_sql.rules.conditions import Conjunction, Operator
from subdisc_sql.sources.population import Population

# Testing a code's bit costs about half as much again as comparing a text.
_WORTH_A_CODE = 5


class Recipe:
    """`tests` read the source `columns`, as `Population.rows` names them, and the `codes`.

    `words` has an expression for each item, on the words `t0`, `t1`, ... of the tests.
    Where the statement `sorts` the rows, a code is lighter to carry than any text.
    """

    def __init__(self, population: Population, items: Sequence[Conjunction], sorts: bool) -> None:
        self._population = population
        self._items = set(items)
        self._positions: dict[Conjunction | str, int] = {}
        self.tests: list[Sql] = []
        self.codes: dict[str, Sql] = {}
        self.columns: list[str] = []
        coded = self._coded(items, fewest=1 if sorts else _WORTH_A_CODE)
        self.words = [coded[item] if item in coded else self._tested(item) for item in items]

    def _coded(self, items: Sequence[Conjunction], fewest: int) -> dict[Conjunction, Sql]:
        by_column: dict[str, list[Conjunction]] = defaultdict(list)
        for item in dict.fromkeys(items):
            if self._names_a_text(item):
                by_column[item[0].column].append(item)
        words = {}
        for name, own in by_column.items():
            if len(own) < fewest:
                continue
            code, first = f"code{len(self.codes)}", len(self.tests)
            texts = [str(item[0].value) for item in own]
            self.codes[code] = self._population.engine.position_among(
                self._population.relation.column(name), texts
            )
            bits = range(len(own).bit_length())
            self.tests += [
                sql("(:code & :bit) <> 0", code=column(code), bit=1 << bit) for bit in bits
            ]
            for position, item in enumerate(own, 1):
                words[item] = _all([_word(first + bit, bool(position >> bit & 1)) for bit in bits])
        return words

    def _names_a_text(self, item: Conjunction) -> bool:
        """Under a collation, a row could equal two of the texts."""
        if [(each.operator, type(each.value)) for each in item] != [(Operator.EQUALS, str)]:
            return False
        source = self._population.relation.column(item[0].column)
        return source.kind is Kind.TEXT and not source.is_collated

    def _tested(self, item: Conjunction) -> Sql:
        self.columns += [part.column for condition in item for part in condition.crisp()]
        opposite = tuple(replace(each, operator=Operator.AT_MOST) for each in item)
        if [each.operator for each in item] == [Operator.ABOVE] and opposite in self._items:
            return _all([_word(self._test(item[0].column)), _word(self._test(opposite), False)])
        return _word(self._test(item))

    def _test(self, key: Conjunction | str) -> int:
        """A column's name stands for its having a value."""
        if key not in self._positions:
            self._positions[key] = len(self.tests)
            self.tests.append(
                sql(":x IS NOT NULL", x=self._population.field(key))
                if isinstance(key, str)
                else self._population.test(key)
            )
        return self._positions[key]


def _word(test: int, is_passed: bool = True) -> Sql:
    word = column(f"t{test}")
    return word if is_passed else exp.BitwiseNot(this=word)


def _all(words: Sequence[Sql]) -> Sql:
    return folded(exp.BitwiseAnd, words)
