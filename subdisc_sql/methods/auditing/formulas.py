"""Sums, differences, products and ratios of released numbers that give the sensitive column.

Least squares needs only sums of products, which SQL counts on some rows. A product is a sum of
logarithms. The shortest formula that fits is rounded, then tested on the other rows.
"""

import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sqlglot import exp

from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.bins import RangeBins
from subdisc_sql.engines.base import Engine
from subdisc_sql.inference.cross_validation import FoldAssignment
from subdisc_sql.inference.intervals import lower_bound
from subdisc_sql.inference.subsets import EXACT
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.attacks import look_up, split_for_formulas
from subdisc_sql.methods.auditing.contingency import Factor
from subdisc_sql.methods.auditing.formula_fitting import FittingRows, LinearFit
from subdisc_sql.methods.auditing.leak_test import AttackResult, LeakTest
from subdisc_sql.methods.auditing.mixed_terms import find_mixed_form
from subdisc_sql.methods.auditing.scorecards import fit_scorecard, usable_factors
from subdisc_sql.methods.auditing.sensitive import Secret
from subdisc_sql.model.conditions import predicate
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    any_of,
    column,
    folded,
    named,
    sql,
)
from subdisc_sql.results.audit import Formula
from subdisc_sql.sources.population import Population
from subdisc_sql.text import and_more, counted, joined_with_and

_COLUMNS_NAMED = 8
_USUAL_POWERS = (0.5, 1, 2, 3)


@dataclass(frozen=True)
class FormulaAttack:
    """A formula, and the `result` of guessing the class from its value."""

    formula: Formula
    result: AttackResult


@dataclass(frozen=True)
class _Form:
    """A sum or a product. With `skips_blanks` a missing term is left out, as spreadsheets do."""

    is_product: bool
    skips_blanks: bool

    def scaled(self, value: Sql) -> Sql:
        return sql("CASE WHEN :x > 0 THEN ln(:x) END", x=value) if self.is_product else value


@dataclass(frozen=True)
class _FittedFormula:
    """A formula for the secret's number called `name`, as `text` and as its `value` in SQL."""

    name: str
    text: str
    value: Sql
    columns: tuple[str, ...]
    fit: LinearFit
    is_product: bool


def find_formulas(
    secret: Secret,
    numbers: Mapping[str, Sql],
    factors: Sequence[Factor],
    assignment: FoldAssignment,
    leak_test: LeakTest,
    tries: int,
    with_exceptions: bool,
) -> list[FormulaAttack]:
    """Fit each form to some rows and test it on the rest. The exact and short come first.

    Arithmetic is on the `numbers`, and a scorecard on the `factors`, the most telling first.
    """
    if secret.population.size < 2 * limits.FEWEST_ROWS_TO_FIT:
        return []
    train, test = split_for_formulas(assignment)
    found = [(each, test) for each in _arithmetic(secret, numbers, train, with_exceptions)]
    # Lookup tables cover up to two columns.
    if len(factors := list(usable_factors(factors))) > 2:
        rows = limits.MOST_SCORECARD_PAIRS // math.comb(len(factors) + 1, 2)
        train, test = split_for_formulas(assignment, rows)
        cards = _scorecards(secret, factors, train, leak_test.options.min_cell)
        found += [(each, test) for each in cards]
    attacks = [
        _FormulaTest(secret, unseen, each, leak_test, tries * len(found)).attack()
        for each, unseen in found
    ]
    return sorted(
        attacks,
        key=lambda each: (
            -round(each.formula.exact, 2),
            -round(leak_test.accuracy(each.result).accuracy, 1),
            len(each.formula.columns),
        ),
    )


def _scorecards(
    secret: Secret, factors: Sequence[Factor], train: Population, min_cell: int
) -> Iterator[_FittedFormula]:
    for name, number in secret.scores.items():
        if card := fit_scorecard(train, factors, _moderate(number), min_cell):
            fit = LinearFit({}, card.constant, 1 - card.explained, card.mean, card.spread)
            text = f"a sum of points for {counted(len(factors), 'column')}, above all "
            yield _FittedFormula(
                name, text + joined_with_and(card.blamed), card.value, card.blamed, fit, False
            )


def _arithmetic(
    secret: Secret, numbers: Mapping[str, Sql], train: Population, with_exceptions: bool
) -> list[_FittedFormula]:
    if not numbers:
        return []
    numbers = {name: _moderate(numbers[name]) for name in list(numbers)[: limits.MOST_NUMBERS]}
    fields = {name: column(f"x{at}") for at, name in enumerate(numbers)}
    extra = {fields[name].name: value for name, value in numbers.items()}
    trims = with_exceptions and secret.is_quantity and len(numbers) <= limits.MOST_NUMBERS_TRIMMED
    engine = train.engine
    found: dict[object, _FittedFormula] = {}
    mixed: list[_FittedFormula] = []
    for name, number in secret.numbers.items():
        own = train.rows(extra=extra | {"secret": _moderate(number)})
        rows = engine.materialise(sql("SELECT * FROM :rows", rows=own))
        for is_product in (False, True) if secret.is_quantity else (False,):
            for form, fit in _fits(engine, rows, column("secret"), fields, is_product, trims):
                # A lookup already finds what one column tells, short of the value itself.
                is_exact = secret.is_quantity and fit.unexplained <= 1 - limits.EXACT_FORMULA_SHARE
                if len(fit.weights) > (not is_exact):
                    text, value = _text(form, fit), _expression(form, fit, numbers)
                    formula = _FittedFormula(name, text, value, tuple(fit.weights), fit, is_product)
                    found.setdefault((name, text, formula.columns), formula)
        is_open = all(each.fit.unexplained > EXACT for each in found.values())
        if with_exceptions and secret.is_quantity and is_open and len(numbers) > 1:
            # A product is nearly linear, so its columns are among those of the plain formulas.
            likely = [*(x for each in found.values() for x in each.columns), *numbers]
            chosen = {x: fields[x] for x in [*dict.fromkeys(likely)][: limits.MOST_MIXED_NUMBERS]}
            mixed += _mixed(name, engine, rows, chosen, numbers)
    return [*found.values(), *mixed]


def _mixed(
    name: str, engine: Engine, rows: Sql, fields: Mapping[str, Sql], numbers: Mapping[str, Sql]
) -> Iterator[_FittedFormula]:
    """A sum with products or ratios among its terms, which a column may divide."""
    target = column("secret")
    if not (mixed := find_mixed_form(engine, rows, target, fields)):
        return
    terms = {f"{_shown(x.first)} {x.operator} {_shown(x.second)}": x for x in mixed.terms}
    on_rows, on_source = (
        {**plain, **{text: term.value(plain) for text, term in terms.items()}}
        for plain in (fields, numbers)
    )
    scale = fields[mixed.divisor] if mixed.divisor else sql("1e0")
    query = "SELECT avg(secret), stddev_pop(secret), avg(:x * :x) FROM :rows"
    [(mean, spread, squares)] = engine.rows(sql(query, x=scale, rows=rows))
    for form, fit in _fits(engine, rows, sql(":y * :x", y=target, x=scale), on_rows, False, True):
        text, value = _text(form, fit, terms), _expression(form, fit, on_source)
        used = [
            each
            for x in fit.weights
            for each in ((terms[x].first, terms[x].second) if x in terms else (x,))
        ]
        if divisor := mixed.divisor:
            text, used = f"({text}) / {_shown(divisor)}", [*used, divisor]
            value = sql(":sum / NULLIF(:x, 0)", sum=value, x=numbers[divisor])
        left = min(fit.unexplained * fit.spread**2 / squares / spread**2, 1)
        of_secret = replace(fit, unexplained=left, mean=mean, spread=spread)
        if fit.weights:
            yield _FittedFormula(name, text, value, tuple(dict.fromkeys(used)), of_secret, False)


def _moderate(value: Sql) -> Sql:
    """A number whose square neither overflows nor underflows, or NULL."""
    return sql("CASE WHEN abs(:x) < 1e-100 THEN 0e0 WHEN abs(:x) < 1e100 THEN :x END", x=value)


def _fits(
    engine: Engine, rows: Sql, secret: Sql, fields: Mapping[str, Sql], is_product: bool, trims: bool
) -> Iterator[tuple[_Form, LinearFit]]:
    """One fit to the rows that have every term and, if some do not, one that skips blanks."""
    form = _Form(is_product, skips_blanks=False)
    target = form.scaled(secret)
    terms = {name: form.scaled(field) for name, field in fields.items()}
    sums = [sql(each, x=x) for x in (target, *terms.values()) for each in ("count(:x)", "avg(:x)")]
    query = "SELECT :sums FROM :rows WHERE :y IS NOT NULL"
    [(size, centre, *found)] = engine.rows(sql(query, sums=sums, rows=rows, y=target))
    present = dict(zip(terms, found[::2], strict=True))
    centres = [centre, *found[1::2]]
    usable = sorted((name for name in terms if present[name]), key=lambda name: -present[name])
    expected = size * np.cumprod([present[name] / size for name in usable])
    enough = min(size, limits.FEWEST_COMPLETE_ROWS)
    complete = {name for name, left in zip(usable, expected, strict=True) if left >= enough}
    choices = [(form, {name: x for name, x in terms.items() if name in complete})]
    if any(present[name] < size for name in usable):
        filled = {name: sql("COALESCE(:x, 0)", x=x) for name, x in terms.items() if present[name]}
        choices.append((replace(form, skips_blanks=True), filled))
    for own, chosen in choices:
        shifts = [
            centre,
            *(c for name, c in zip(terms, centres[1:], strict=True) if name in chosen),
        ]
        sample = FittingRows(engine, rows, target, chosen, shifts, is_product)
        fit = sample.robust_fit() if trims else sample.fit([])
        if fit:
            yield own, fit


def _shown(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else repr(name)


def _text(form: _Form, fit: LinearFit, written: Container[str] = ()) -> str:
    """Write a formula, such as `net - pay + 2 * rent` or `10000 * weight / height^2`.

    Some terms are already `written`. Powers that nobody would use are only described.
    """
    if form.is_product and not all(abs(each) in _USUAL_POWERS for each in fit.weights.values()):
        return f"a product of powers of {joined_with_and(fit.weights)}"
    parts = []
    for name, weight in sorted(fit.weights.items(), key=lambda each: each[1] < 0):
        shown, size = name if name in written else _shown(name), f"{abs(weight):.12g}"
        if form.is_product:
            parts.append(f"{'*/'[weight < 0]} {shown}" + ("" if size == "1" else f"^{size}"))
        else:
            parts.append(f"{'+-'[weight < 0]} " + ("" if size == "1" else f"{size} * ") + shown)
    if form.is_product:
        return " ".join([f"{math.exp(fit.constant):.12g}", *parts]).removeprefix("1 * ")
    if fit.constant:
        parts.append(f"{'+-'[fit.constant < 0]} {abs(fit.constant):.14g}")
    return " ".join(parts).removeprefix("+ ")


def _expression(form: _Form, fit: LinearFit, numbers: Mapping[str, Sql]) -> Sql:
    """The formula on the source's columns."""
    terms = {name: numbers[name] for name in fit.weights}
    if form.skips_blanks:
        terms = {
            name: sql("COALESCE(:x, :c)", x=x, c=int(form.is_product)) for name, x in terms.items()
        }
    if not form.is_product:
        return fit.value(terms)
    # Adding logarithms cannot overflow. A zero factor counts as a tiny one, and signs go apart.
    logs = {
        name: sql("CASE WHEN :x = 0 THEN -230 ELSE ln(abs(:x)) END", x=x)
        for name, x in terms.items()
    }
    signs = [sql("sign(:x)", x=x) for name, x in terms.items() if fit.weights[name] % 2 == 1]
    size = sql(
        "exp(CASE WHEN :x > 200 THEN 200 WHEN :x < -200 THEN -200 ELSE :x END)", x=fit.value(logs)
    )
    return folded(exp.Mul, [*signs, size])


@dataclass(frozen=True)
class _FormulaTest:
    """Tests a fitted formula on `unseen` rows."""

    secret: Secret
    unseen: Population
    found: _FittedFormula
    leak_test: LeakTest
    tries: int

    def attack(self) -> FormulaAttack:
        """Count the rows whose value the formula gives, and guess their class from it."""
        name, text, fit = self.found.name, self.found.text, self.found.fit
        is_quantity = self.secret.is_quantity and name in self.secret.numbers
        number = (self.secret.scores | self.secret.numbers)[name]
        spread = fit.spread * (math.exp(fit.mean) if self.found.is_product else 1)
        is_right = sql(
            "abs(:y - :x) <= :tolerance * LEAST(abs(:y), :spread) + :slack",
            y=_moderate(number),
            x=self.found.value,
            tolerance=limits.FORMULA_TOLERANCE,
            spread=spread,
            slack=1e-6 * spread,
        )
        query = sql(
            """SELECT sum(size), sum(hits), max(size) FROM (
                 SELECT count(is_right) AS size, count(CASE WHEN is_right THEN 1 END) AS hits
                 FROM :rows GROUP BY secret) AS by_value""",
            rows=self.unseen.rows(extra={"secret": number, "is_right": is_right}),
        )
        # A scorecard has a value in every row and is dear to work out. Only a close one is exact.
        rows, right, commonest = self.unseen.size, 0, 0
        if fit.weights or (is_quantity and 1 - fit.unexplained > limits.CLOSE_FIT):
            rows, right, commonest = (int(x or 0) for x in self.unseen.engine.rows(query)[0])
        # Any constant gets the commonest value right.
        beyond_chance = lower_bound(max(right - commonest, 0), rows - commonest, self.tries)
        is_exact = is_quantity and right >= limits.EXACT_FORMULA_SHARE * rows > 0
        formula = Formula(
            text=f"{name} {'=' if is_exact else '≈'} {text}",
            sql=self.secret.population.relation.source_sql(self.found.value),
            columns=self.found.columns,
            rows=rows,
            exact=right / rows if rows and is_quantity else 0.0,
            explained=1 - fit.unexplained,
            leak=is_quantity and bool(beyond_chance > self.leak_test.options.max_advantage),
        )
        attack = self._guess_by_value()
        return FormulaAttack(formula, replace(attack, exposes=is_right) if formula.leak else attack)

    def _guess_by_value(self) -> AttackResult:
        """A lookup by ranges of the formula's value."""
        fit, leak_test, relation = self.found.fit, self.leak_test, self.unseen.relation
        marks = fit.mean + fit.spread * math.sqrt(1 - fit.unexplained) * np.array(
            limits.FORMULA_SCORES
        )
        marks = np.exp(marks) if self.found.is_product else marks
        is_quantity = self.secret.is_quantity and self.found.name in self.secret.numbers
        cuts = sorted({*(self.secret.cuts if is_quantity else [0.5]), *marks.tolist()})
        derived = Column(relation.unused_name("formula"), Kind.FLOAT)
        rows = sql(
            "SELECT *, :x FROM :t", x=named(self.found.value, derived.name), t=relation.source
        )
        relation = replace(relation, source=aliased(rows), columns=(*relation.columns, derived))
        # On few rows, a tail may stand out as a whole though none of its ranges does.
        tails = sorted({*marks[np.abs(limits.FORMULA_SCORES) == limits.TAIL_SCORE].tolist()})
        factors = [Factor.of(RangeBins(derived, tuple(each))) for each in (cuts, tails)]
        unseen = replace(self.unseen, relation=relation)
        attack = max(
            look_up(unseen, factors, [(0,), (1,)], leak_test, 2 * self.tries),
            key=lambda each: (leak_test.leaks(each), bool(leak_test.suspects(each))),
        )
        classes = [None] if leak_test.accuracy(attack).leak else leak_test.singles_out(attack)
        holds = partial(predicate, field=lambda _: self.found.value.copy())
        tests = self.secret.population.class_tests
        rules = (rule for each in classes for rule in attack.rules(each))
        return replace(
            attack,
            method=f"a formula in {and_more([*self.found.columns], _COLUMNS_NAMED)}",
            columns=self.found.columns,
            rules=lambda _: (),
            exposes=any_of([all_of([holds(c.conditions), tests[c.class_index]]) for c in rules]),
        )
