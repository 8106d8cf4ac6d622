"""Columns that can only mislead a search: constants, identifiers and free text."""

import re

from subdisc_sql.features.histograms import Categories, Histogram
from subdisc_sql.features.statements import distinct_count
from subdisc_sql.options import Options
from subdisc_sql.rules.columns import Kind
from subdisc_sql.sources.population import Population

_FEWEST_ROWS_TO_JUDGE = 20
_NEARLY_UNIQUE = 0.9
_KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|pk)$|^id[\W_]|^(index|idx|row|rowid|row.?num(ber)?|column0+|)$"
    r"|^unnamed|^__index|(account|customer|order|record|serial|ticket).?num(ber)?$)|[a-z]I[dD]$"
)


def reason_to_skip(
    profile: Categories | Histogram, population: Population, options: Options
) -> str | None:
    present = population.size - profile.missing.sum()
    if present < 1e-6:
        return "empty"
    is_one_value = (
        profile.distinct == 1
        if isinstance(profile, Categories)
        else profile.lows[:1] == profile.highs[-1:]
    )
    if is_one_value and not profile.missing.any():
        return "constant"
    name = profile.column.name
    if name in (*options.keep, *options.categorical) or present < _FEWEST_ROWS_TO_JUDGE:
        return None
    if isinstance(profile, Categories):
        return _unique_text(profile, present)
    is_key = profile.column.kind is Kind.INTEGER and _KEY_NAME.search(name)
    if is_key and _distinct_numbers(population, name) > _NEARLY_UNIQUE * present:
        return "identifier: a different number in nearly every row"
    return None


def _unique_text(profile: Categories, present: float) -> str | None:
    commonest = profile.counts.sum(axis=1).max(initial=0)
    if profile.distinct <= _NEARLY_UNIQUE * present or commonest >= max(5, 0.01 * present):
        return None
    return "identifier or free text: a different value in nearly every row"


def _distinct_numbers(population: Population, name: str) -> int:
    return int(population.engine.rows(distinct_count(population, name))[0][0])
