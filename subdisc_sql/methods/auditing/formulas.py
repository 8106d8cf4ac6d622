"""Sums, differences, products and ratios of released numbers that give the sensitive column.

Least squares needs only sums of products, which SQL counts on some rows. A product is a sum of
logarithms. The shortest formula that fits is rounded, then tested on the other rows.
"""

import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from sqlglot import exp

from subdisc_sql.engines.base import Engine
from subdisc_sql.inference.cross_validation import FoldAssignment
from subdisc_sql.inference.subsets import EXACT
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.contingency import Factor
from subdisc_sql.methods.auditing.formula_fitting import FittingRows, LinearFit, moderate
from subdisc_sql.methods.auditing.formula_trials import FittedFormula, FormulaAttack, try_formulas
from subdisc_sql.methods.auditing.leak_test import LeakTest
from subdisc_sql.methods.auditing.mixed_terms import find_mixed_form
from subdisc_sql.methods.auditing.scorecards import count_pairs, fit_scorecard, usable_factors
from subdisc_sql.methods.auditing.sensitive import Secret
from subdisc_sql.queries.build import (
    Sql,
    column,
    folded,
    sql,
)
from subdisc_sql.sources.population import Population
from subdisc_sql.text import counted, joined_with_and

_USUAL_POWERS = (0.5, 1, 2, 3)


@dataclass(frozen=True)
class _Form:
    """A sum or a product. With `skips_blanks` a missing term is left out, as spreadsheets do."""

    is_product: bool
    skips_blanks: bool

    def scaled(self, value: Sql) -> Sql:
        return sql("CASE WHEN :x > 0 THEN ln(:x) END", x=value) if self.is_product else value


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
    # Both kinds are fitted to a few rows, but to at most half, and tested on the rest.
    split = cache(assignment.split)
    share = min(0.5, limits.MOST_FITTED_ROWS / assignment.rows.size)
    found = {share: _arithmetic(secret, numbers, split(share)[0], with_exceptions)}
    # Lookup tables cover up to two columns.
    if len(factors := list(usable_factors(factors))) > 2:
        rows = limits.MOST_SCORECARD_PAIRS // math.comb(len(factors) + 1, 2)
        share = max(share, min(0.5, rows / assignment.rows.size))
        cards = _scorecards(secret, factors, split(share)[0], leak_test.options.min_cell)
        found.setdefault(share, []).extend(cards)
    tries *= sum(map(len, found.values()))
    attacks = [
        attack
        for share, formulas in found.items()
        for attack in try_formulas(secret, split(share)[1], formulas, leak_test, tries)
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
) -> Iterator[FittedFormula]:
    scores = secret.scores
    counts = count_pairs(train, factors, list(map(moderate, scores.values())))
    for name, own in zip(scores, counts, strict=True):
        if card := fit_scorecard(own, min_cell):
            fit = LinearFit({}, card.constant, 1 - card.explained, card.mean, card.spread)
            text = f"a sum of points for {counted(len(factors), 'column')}, above all "
            yield FittedFormula(
                name, text + joined_with_and(card.blamed), card.value, card.blamed, fit, False
            )


def _arithmetic(
    secret: Secret, numbers: Mapping[str, Sql], train: Population, with_exceptions: bool
) -> list[FittedFormula]:
    if not numbers:
        return []
    numbers = {name: moderate(numbers[name]) for name in list(numbers)[: limits.MOST_NUMBERS]}
    fields = {name: column(f"x{at}") for at, name in enumerate(numbers)}
    extra = {fields[name].name: value for name, value in numbers.items()}
    trims = with_exceptions and secret.is_quantity and len(numbers) <= limits.MOST_NUMBERS_TRIMMED
    engine = train.engine
    found: dict[object, FittedFormula] = {}
    mixed: list[FittedFormula] = []
    for name, number in secret.numbers.items():
        own = train.rows(extra=extra | {"secret": moderate(number)})
        rows = engine.materialise(sql("SELECT * FROM :rows", rows=own))
        for is_product in (False, True) if secret.is_quantity else (False,):
            for form, fit in _fits(engine, rows, column("secret"), fields, is_product, trims):
                # A lookup already finds what one column tells, short of the value itself.
                is_exact = secret.is_quantity and fit.unexplained <= 1 - limits.EXACT_FORMULA_SHARE
                if len(fit.weights) > (not is_exact):
                    text, value = _text(form, fit), _expression(form, fit, numbers)
                    formula = FittedFormula(name, text, value, tuple(fit.weights), fit, is_product)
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
) -> Iterator[FittedFormula]:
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
            yield FittedFormula(name, text, value, tuple(dict.fromkeys(used)), of_secret, False)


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
