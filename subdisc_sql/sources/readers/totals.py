"""Rows among the records that are none: repeats of the header, and totals.

The census tells whether a table may have any, so a clean one costs no statement. A label only
makes a row a suspect. It is left out if arithmetic shows it to be the total of the others.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from subdisc_sql.columns import Kind
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, all_of, any_of, case, literal, sql, without_nan
from subdisc_sql.sources.notations import tidied
from subdisc_sql.sources.readers.cells import (
    PATTERNS,
    Group,
    Shape,
    TextTable,
    cell,
    matches,
    take_census,
)
from subdisc_sql.sources.readers.dates import DATE_SHAPES
from subdisc_sql.sources.readers.numbers import (
    NUMBER_SHAPES,
    number_notation,
    possible_marks,
    total_and_largest,
)
from subdisc_sql.sources.readers.request import Request, tidy_text
from subdisc_sql.sources.readers.text_columns import ABSENT, having, lacking, share, size
from subdisc_sql.text import counted, listed, shown

Census = list[list[Group]]

# A label that more rows have is a category, unless it says that they are subtotals.
_MOST_TOTAL_ROWS = 3
_SUBTOTAL = r"(?i)sub.*|total[ :]+\S.*|(?!grand ).+ (sub)?totals?"
_JUST_TOTAL = r"(?i)(\w* ?tota\w{1,2}|sum\w*|(ins)?gesamt\w*)(:.*)?"
_MOST_SUMMED = 20
# Among fewer numbers, one may well be the sum of the others by chance.
_FEWEST_SUMMED = 10
# How far a total may be off: by rounding in its last digit, or in a publisher's round figure.
_EXACT, _ROUNDED = 1e-4, 0.02
_FLOAT_ERROR = 1e-9
# A grand total, and two levels of subtotals.
_MOST_LEVELS = 3
_APART = """[COALESCE(sum(CASE WHEN NOT :test THEN :x END), 0), count(CASE WHEN :test THEN 1 END),
    count(CASE WHEN NOT :test THEN 1 END)]"""
_SUMS = """SELECT :label, count(*), count(CASE WHEN :is_labelled THEN 1 END), min([:cells]),
    [:sums], [:counts], [:largest] FROM :source GROUP BY 1 ORDER BY 1"""


class _Rows(NamedTuple):
    """Rows that share a label: how many, how many have another label too, and their numbers."""

    size: int
    labelled: int
    cells: Sequence[str | None]
    sums: Sequence[float]
    counts: Sequence[int]
    largest: Sequence[float]


class _GrandTotal(NamedTuple):
    """A column's largest number under a decimal `mark`. The others add up to it `levels` times."""

    amount: float
    levels: int
    mark: str


def only_records(table: TextTable, census: Census, request: Request) -> tuple[TextTable, Census]:
    if not (table.is_sheet and request.tidies):
        return table, census
    table, census = _without_repeated_headers(table, census, request)
    fewer = _without_rollup(table, census, request) or _without_totals(table, census, request)
    if fewer:
        return fewer, take_census(fewer, request)
    return table, census


def _without_repeated_headers(
    table: TextTable, census: Census, request: Request
) -> tuple[TextTable, Census]:
    """Files that were joined end to end, or printed in pages, repeat their header."""
    names = {at: tidy_text(name) for at, name in enumerate(table.names) if name.strip()}
    if not names or not all(any(group.has_name for group in census[at]) for at in names):
        return table, census
    # A byte order mark may lead each of the joined files.
    is_name = """trim(:x, chr(65279) || '"') = :name"""
    tests = [sql(is_name, x=tidied(cell(at)), name=literal(name)) for at, name in names.items()]
    fewer = table.without(all_of(tests))
    left = take_census(fewer, request)
    repeats = size(census[0]) - size(left[0])
    # A column called smoker may well hold smoker.
    is_rare = len(names) > 1 and 4 * repeats <= size(left[0])
    if not repeats or not any(
        share(left[at], {*NUMBER_SHAPES, *DATE_SHAPES}) == 1
        or (is_rare and not any(group.has_name for group in left[at]))
        for at in names
    ):
        return table, census
    return fewer.noting(Message(f"Skipped {counted(repeats, 'repeat')} of the header.")), left


def _without_rollup(table: TextTable, census: Census, request: Request) -> TextTable | None:
    """SQL's ROLLUP leaves the finest label blank in the subtotals and in the grand total."""
    totals = ((at, _grand_total(groups)) for at, groups in enumerate(census))
    at, total = next(((at, x) for at, x in totals if x and x.levels > 1), (0, None))
    gapped = [k for k, groups in enumerate(census) if k != at and having(groups, ABSENT)]
    if not (total and gapped):
        return None
    tests = [_is_absent(k) for k in gapped[:_MOST_SUMMED]]
    number = _number(census[at], at, total.mark)
    figures = [sql(_APART, test=test, x=number) for test in tests]
    [row] = request.engine.rows(sql("SELECT :x FROM :source", x=figures, source=table.source))
    for test, (rest, count, records) in zip(tests, row, strict=True):
        if count < records and abs(rest - total.amount) < _FLOAT_ERROR * total.amount:
            fact = f"Skipped {counted(int(count), 'row')} of totals and subtotals."
            return table.without(test).noting(Message(fact, "--no-tidy keeps every row."))
    return None


def _is_absent(at: int) -> Sql:
    text = tidied(cell(at))
    return sql("(COALESCE(:x, '') = '' OR :marked)", x=text, marked=matches(text, Shape.MARKER))


def _without_totals(table: TextTable, census: Census, request: Request) -> TextTable | None:
    numeric = [at for at, x in enumerate(census) if share(x, NUMBER_SHAPES) > 0.5]
    textual = [at for at, x in enumerate(census) if at not in numeric and lacking(x, ABSENT)]
    labelling = [at for at, groups in enumerate(census) if _has_total_labels(groups)]
    is_bare = textual and all(
        0 < size(having(census[at], ABSENT)) <= _MOST_TOTAL_ROWS for at in textual
    )
    summing = [(at, x) for at in numeric if (x := _grand_total(census[at])) and x.levels == 1][:1]
    if not numeric or not (labelling or is_bare or summing):
        return None
    suspects = [(matches(tidied(cell(at)), Shape.TOTAL), tidied(cell(at))) for at in labelling]
    suspects += [(sql("NOT :x", x=any_of([*map(_is_label, textual)])), literal(""))] * bool(is_bare)
    for at, total in summing:
        first = sql("COALESCE(:x, '')", x=tidied(cell([*textual, 0][0])))
        number = _number(census[at], at, total.mark)
        suspects.append((sql(":x >= :y", x=number, y=total.amount * (1 - _FLOAT_ERROR)), first))
    # Either reading of 1.234 will do, provided that it adds up.
    values = [
        _number(census[at], at, mark)
        for at in numeric[-_MOST_SUMMED:]
        for mark in request.options.get("decimal") or possible_marks(census[at])
    ]
    label = case(suspects)
    query = sql(
        _SUMS,
        label=label,
        is_labelled=any_of(
            [_is_label(at) for at in textual if at not in (labelling or textual[:1])]
        ),
        cells=[cell(at) for at in textual[-_MOST_SUMMED:] or [0]],
        sums=[sql("COALESCE(sum(:x), 0)", x=x) for x in values],
        counts=[sql("count(CASE WHEN :x <> 0 THEN 1 END)", x=x) for x in values],
        largest=[sql("COALESCE(max(abs(:x)), 0)", x=x) for x in values],
        source=table.source,
    )
    groups = {key: _Rows(*figures) for key, *figures in request.engine.rows(query)}
    rest = groups.pop(None, None)
    if not rest or not (totals := _totals_among(groups, rest)):
        return None
    count, names = sum(groups[x].size for x in totals), listed(filter(None, totals))
    fact = f"Skipped {counted(count, 'row')} of totals{', labelled ' if names else ''}{names}."
    is_total = sql(":label IN (:totals)", label=label, totals=[literal(x) for x in totals])
    return table.without(is_total).noting(Message(fact, "--no-tidy keeps every row."))


def _has_total_labels(groups: list[Group]) -> bool:
    return any(
        x.size <= _MOST_TOTAL_ROWS or any(re.fullmatch(_SUBTOTAL, text) for text in x.sample)
        for x in having(groups, {Shape.TOTAL})
    )


def _grand_total(groups: list[Group]) -> _GrandTotal | None:
    """A row of totals may go by any name, such as that of the country below its regions."""
    if sum(x.distinct for x in having(groups, NUMBER_SHAPES)) < _FEWEST_SUMMED:
        return None
    for mark in possible_marks(groups):
        total, largest = total_and_largest(groups, mark)
        for levels in range(1, _MOST_LEVELS + 1):
            tolerance = _ROUNDED / 10 if levels == 1 else _FLOAT_ERROR
            if abs(total - (levels + 1) * largest) < tolerance * largest:
                return _GrandTotal(largest, levels, mark)
    return None


def _number(groups: list[Group], at: int, mark: str) -> Sql:
    value = number_notation(groups, mark, Kind.FLOAT).value(tidied(cell(at)))
    return without_nan(value, Kind.FLOAT)


def _is_label(at: int) -> Sql:
    return sql(
        r"NOT COALESCE(regexp_full_match(:x, '-?[\d.,]*%?') OR :is_total OR :is_marker, TRUE)",
        x=tidied(cell(at)),
        is_total=matches(tidied(cell(at)), Shape.TOTAL),
        is_marker=matches(tidied(cell(at)), Shape.MARKER),
    )


def _totals_among(groups: Mapping[str, _Rows], rest: _Rows) -> list[str]:
    """The labels of the rows that are totals, subtotals or means of the records."""
    parts = [label for label in groups if re.fullmatch(_SUBTOTAL, label)]
    totals = (
        parts
        if len(parts) > 1 and _adds_up(_pooled([groups[x] for x in parts]), rest, _EXACT)
        else []
    )
    others = {label: rows for label, rows in groups.items() if label not in totals}
    for label, row in others.items():
        # The other suspects may be records, or totals too.
        with_others = _pooled([rest, *(x for x in others.values() if x is not row)])
        if any(_is_total(label, row, records) for records in (rest, with_others)):
            totals = [*totals, label]
    # A report that has "Total: account" has "Total: search" too, which sums some of the rows.
    stems = {found[0] for label in totals if (found := re.match(r"\w+(:| -) ", label))}
    return [
        label
        for label, row in groups.items()
        if label in totals
        or (row.size == 1 and label.startswith(tuple(stems)))
        or (row.size == 1 and (totals or _lacks_labels(row, rest)) and _is_mean(row, rest))
    ]


def _pooled(groups: Sequence[_Rows]) -> _Rows:
    sizes, labelled, _, *figures = zip(*groups, strict=True)
    sums, counts, largest = (zip(*each, strict=True) for each in figures)
    return _Rows(
        sum(sizes), sum(labelled), (), [*map(sum, sums)], [*map(sum, counts)], [*map(max, largest)]
    )


def _lacks_labels(row: _Rows, records: _Rows) -> bool:
    return not row.labelled and records.labelled >= max(0.9 * records.size, 3)


def _is_total(label: str, row: _Rows, records: _Rows) -> bool:
    if max(row.counts) > 1 or (label and row.size > 1):
        return False
    lacks_labels = _lacks_labels(row, records)
    is_labelled = re.fullmatch(PATTERNS[Shape.TOTAL], label)
    if is_labelled and records.size >= _FEWEST_SUMMED:
        is_count = lacks_labels and str(records.size) in row.cells
        return is_count or _adds_up(row, records, _ROUNDED)
    # Under another name, such as Total Recall among a few films, one sum may be an accident.
    is_named = not re.search(r"\w", label) or lacks_labels or re.fullmatch(_JUST_TOTAL, label)
    return _adds_up(row, records, _EXACT, least=1 if is_named else 2)


def _adds_up(row: _Rows, records: _Rows, tolerance: float, least: int = 1) -> bool:
    """Whether `least` columns have a sum that is no accident, or else most of them have theirs."""
    claimed = telling = exact = 0
    for claim, total, count, largest in zip(row.sums, *records[3:], strict=True):
        if claim and total:
            error = abs(claim / total - 1) if count > 1 else 1
            claimed += 1
            telling += error <= tolerance and count >= _FEWEST_SUMMED and abs(claim) > 2 * largest
            exact += error <= _EXACT
    return telling >= least or (exact >= least and 2 * exact >= claimed)


def _is_mean(row: _Rows, records: _Rows) -> bool:
    """Whether a row has the mean of each column that it fills, to about three digits."""
    pairs = [
        (x, total / records.size)
        for x, total in zip(row.sums, records.sums, strict=True)
        if x and total
    ]
    are_near = all(abs(claimed - mean) <= 0.005 * abs(mean) for claimed, mean in pairs)
    return bool(pairs) and are_near and not row.labelled and records.size >= _FEWEST_SUMMED


def kept_totals(name: str, groups: list[Group]) -> Iterator[Message]:
    """Warnings on rows that look like totals, but were not shown to be any."""
    advice = "If it holds totals, remove it or leave it out with --where."
    for group in having(groups, {Shape.TOTAL}):
        if group.size == 1 and re.fullmatch(_JUST_TOTAL, group.example):
            fact = f"One row has {shown(group.example)} in column {name!r}, and is counted."
            yield Message.warning(fact, advice)
    if total := _grand_total(groups):
        fact = f"The largest number in {name!r} is the sum of the others, and is counted."
        if total.levels > 1:
            fact = (
                f"The other numbers in {name!r} add up to {total.levels} times the largest, as "
                "they do with subtotals and a grand total. All are counted."
            )
        yield Message.warning(fact, advice)
