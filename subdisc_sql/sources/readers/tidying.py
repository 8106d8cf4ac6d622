"""Undoing the habits of people and spreadsheets in a table's cells and rows.

Each step looks for one habit in the census, so a clean table costs no statement. What surrounds
the table, such as titles and footnotes, is for `layout` to find.
"""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from subdisc_sql.columns import Kind
from subdisc_sql.queries.build import Sql, all_of, any_of, case, cast, literal, sql
from subdisc_sql.sources.readers import notations
from subdisc_sql.sources.readers.cells import (
    FLAG,
    Shape,
    TextTable,
    cell,
    matches,
    stacked,
    take_census,
    tidied,
)
from subdisc_sql.sources.readers.column_types import (
    CLOCK_SHAPES,
    DATE_SHAPES,
    TextColumn,
)
from subdisc_sql.sources.readers.files import Request, tidy_text
from subdisc_sql.sources.readers.notations import NUMBER_SHAPES
from subdisc_sql.text import counted, listed, shown

_MARKS = {Shape.WITHHELD, Shape.LETTER, Shape.BOUND}
_LABELS = {Shape.WORD, Shape.BOOLEAN, Shape.TOTAL, Shape.LETTER}
# Among fewer different numbers, x or >3 is more likely a class of its own.
_MANY_NUMBERS = 25
_MOST_LABELS = 2_000
_MOST_CODES = 100
_MOST_TOTAL_ROWS = 3
_MOST_SUMMED = 20
_CODE_NAMES = r"(?i)(version|release|build|code|section|chapter|clause|icd\d*|(^|[\W_])(ver|id))$"


@dataclass
class Draft:
    """A table being tidied, its columns by position, and what has been done to it.

    `changes` has the names of the columns for each thing done and the advice that goes with it.
    """

    table: TextTable
    columns: dict[int, TextColumn]
    request: Request
    changes: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def edit(self, changed: Mapping[int, Sql], dropped: Sql | None = None) -> None:
        if changed or dropped:
            self.table = self.table.edited(changed, dropped)
            self.recount(self.columns if dropped else changed)

    def recount(self, positions: Collection[int]) -> None:
        for at, census in take_census(self.table, positions, self.request).items():
            self.columns[at].census = census

    def note(self, change: str, column: TextColumn | None = None, advice: str = "") -> None:
        names = self.changes.setdefault((change, advice), [])
        names += [column.name] if column else []


def tidy(draft: Draft) -> None:
    if draft.request.tidies:
        _drop_repeated_headers(draft)
        # Totals are summed without their units, and their label may stand among numbers.
        _strip_units(draft)
        _drop_totals(draft)
        _read_marks_as_missing(draft)
        _keep_codes(draft)
        _fold_case(draft)
    _restore_line_ends(draft)


def _drop_repeated_headers(draft: Draft) -> None:
    """Files that were joined end to end, or printed in pages, repeat their header."""
    columns, table = draft.columns, draft.table

    def has_own_name(at: int) -> bool:
        groups, name = columns[at].census.values(), tidy_text(table.names[at])
        return any(name in group.sample or group.distinct > len(group.sample) for group in groups)

    def is_lone_word(at: int) -> bool:
        groups = columns[at].census.values()
        is_alone = any(group.sample == [tidy_text(table.names[at])] for group in groups)
        return is_alone and columns[at].is_nearly_all({*NUMBER_SHAPES, *DATE_SHAPES})

    named_ones = [at for at in columns if table.names[at].strip()]
    if table.is_sheet and all(map(has_own_name, named_ones)) and any(map(is_lone_word, named_ones)):
        first = columns[named_ones[0]]
        before = first.size
        names = {at: literal(tidy_text(table.names[at])) for at in named_ones}
        # A byte order mark may lead each of the joined files.
        is_name = "ltrim(:x, chr(65279)) = :name"
        tests = [sql(is_name, x=tidied(cell(at)), name=name) for at, name in names.items()]
        draft.edit({}, all_of(tests))
        if repeats := before - first.size:
            draft.note(f"Skipped {counted(repeats, 'repeat')} of the header")


def _strip_units(draft: Draft) -> None:
    """$1,200, 12%, (12) and 12* are numbers, if the column has no second unit."""
    changed, notes = {}, {}
    allowed = {*NUMBER_SHAPES, *_MARKS, Shape.TOTAL}
    for at, each in draft.columns.items():
        extra = each.census.keys() & {Shape.DECORATED, Shape.FLAGGED}
        is_dressed = extra and each.may_be_number and each.values.keys() <= allowed | extra
        if is_dressed and (found := _bare_number(tidied(cell(at)), each, draft.request.nulls)):
            changed[at], notes[at] = found
    kept = {}
    for at, census in take_census(draft.table.edited(changed), changed, draft.request).items():
        each = draft.columns[at]
        if replace(each, census=census).values.keys() <= allowed:
            # Money has no three decimals, where a point is the usual mark.
            is_money = any(re.search("[$£€¥₹]", group.first) for group in each.values.values())
            if is_money and Shape.EITHER_COMMA in census:
                each.mark = draft.table.usual_decimal
            each.census, kept[at] = census, changed[at]
            draft.note(notes[at], each)
    if kept:
        draft.table = draft.table.edited(kept)


def _bare_number(text: Sql, column: TextColumn, nulls: list[str]) -> tuple[Sql, str] | None:
    """A cell without the column's unit or flags, and a note, unless these make it a label."""
    plain = [group for shape, group in column.values.items() if shape in NUMBER_SHAPES]
    branches, done = [], []
    if nulls:
        is_null = sql(":x IN (:nulls)", x=text, nulls=[literal(each) for each in nulls])
        branches.append((is_null, text))
    if flagged := column.values.get(Shape.FLAGGED):
        if flagged.count > sum(each.count for each in plain) or not _has_many_numbers(column):
            return None
        bare = sql("regexp_replace(:x, :flag, '')", x=text, flag=literal(f"({FLAG})$"))
        branches.append((matches(text, Shape.FLAGGED), bare))
        done.append(f"dropped the flags of figures such as {shown(flagged.first)}")
    if decorated := column.values.get(Shape.DECORATED):
        parts = (re.split(r"[-−+()]|[.,]?\d[\d.,'’\s]*", each) for each in decorated.sample)
        unit, *others = sorted({"".join(each).strip() for each in parts}, reverse=True)
        is_mixed = any(others) or (unit in ("%", "‰") and any(x.sample != ["0"] for x in plain))
        if is_mixed or not (unit or (plain and column.distinct > 10) or column.wanted):
            return None
        amount = sql("replace(:x, :unit, '')", x=text, unit=literal(unit))
        signed = """CASE WHEN regexp_matches(:x, '[-−(]') THEN '-' ELSE '' END
            || COALESCE(NULLIF(trim(:x, ' ()-−+' || chr(8239)), ''), '0')"""
        branches.append((matches(text, Shape.DECORATED), sql(signed, x=amount)))
        done += [f"dropped {shown(unit)} from the numbers"] if unit else []
        dashes = [x for x in decorated.sample if not re.search(r"\d", x)]
        done += [f"read {shown(dashes[0])} as 0"] if dashes else []
        amounts = (x for x in decorated.sample if x not in dashes)
        if negative := next((x for x in amounts if "(" in x or x[-1] == "-"), None):
            done.append(
                "read brackets as a minus" if "(" in negative else "read a last - as a sign"
            )
    note = ", and ".join(done)
    return case(branches, text), note[:1].upper() + note[1:]


def _has_many_numbers(column: TextColumn) -> bool:
    numbers = (group.distinct for shape, group in column.values.items() if shape in NUMBER_SHAPES)
    return column.wanted is not None or sum(numbers) > _MANY_NUMBERS


def _read_marks_as_missing(draft: Draft) -> None:
    """Publishers write .., x or <5 for a figure that they do not give."""
    for each in draft.columns.values():
        if not (marks := each.census.keys() & _MARKS) or each.wanted is Kind.TEXT:
            continue
        if not (others := each.values.keys() - marks) and not each.wanted:
            continue
        if others <= NUMBER_SHAPES:
            doubtful = marks - {Shape.WITHHELD}
            are_small = doubtful == {Shape.BOUND} and _are_small_counts(each)
            is_sure = not doubtful or are_small or _has_many_numbers(each)
        else:
            is_sure = marks == {Shape.WITHHELD} and others <= DATE_SHAPES | CLOCK_SHAPES
        if is_sure:
            each.missing |= marks


def _are_small_counts(column: TextColumn) -> bool:
    """Whether the only bounds are like <5, below numbers that are too many for classes."""
    return column.values[Shape.BOUND].last[0] not in ">≥" and column.distinct > 10


class _Sums(NamedTuple):
    """Rows that share a label: how many, how many have any other label, and their numbers."""

    rows: int
    labelled: int
    sums: Sequence[float | None]
    counts: Sequence[int]
    largest: Sequence[float | None]


def _drop_totals(draft: Draft) -> None:
    """A row holds totals if it has their label, or none, and the other rows bear that out."""
    columns = draft.columns
    may_have_totals = (x.census.keys() & {Shape.TOTAL, Shape.BLANK} for x in columns.values())
    if not (draft.table.is_sheet and any(may_have_totals)):
        return
    figures = {*NUMBER_SHAPES, *_MARKS, Shape.TOTAL}
    numeric = [
        at
        for at, x in columns.items()
        if x.values.keys() & NUMBER_SHAPES and x.is_nearly_all(figures)
    ]
    textual = [at for at, each in columns.items() if at not in numeric and each.values]
    labelled = [at for at, each in columns.items() if _may_label_totals(each)]
    blanks = [columns[at].census.get(Shape.BLANK) for at in textual]
    has_unlabelled = blanks and all(x and x.count <= _MOST_TOTAL_ROWS for x in blanks)
    if not (labelled or (numeric and has_unlabelled)):
        return
    branches = [(matches(tidied(cell(at)), Shape.TOTAL), tidied(cell(at))) for at in labelled]
    if has_unlabelled:
        is_blank = [sql("COALESCE(trim(:x), '') = ''", x=cell(at)) for at in textual]
        branches.append((all_of(is_blank), literal("")))
    label, others = case(branches), [_is_label(at) for at in textual if at not in labelled]
    groups = _sums_by_label(draft, label, any_of(others), numeric[-_MOST_SUMMED:])
    rest = groups.pop(None, None)
    if rest and (totals := _totals_among(groups, rest)):
        count, names = sum(groups[x].rows for x in totals), listed(filter(None, totals))
        draft.edit({}, sql(":label IN (:all)", label=label, all=[literal(x) for x in totals]))
        change = f"Skipped {counted(count, 'row')} of totals" + (
            f", labelled {names}" if names else ""
        )
        draft.note(change, advice=" --no-tidy keeps every row.")


def _may_label_totals(column: TextColumn) -> bool:
    group = column.census.get(Shape.TOTAL)
    return bool(group and (group.count <= _MOST_TOTAL_ROWS or any(map(_is_subtotal, group.sample))))


def _is_subtotal(label: str) -> bool:
    return bool(re.fullmatch(r"(?i)sub.*|total \w.*|(?!grand ).+ (sub)?total", label))


def _is_label(at: int) -> Sql:
    return sql(
        r"NOT (regexp_full_match(:x, '-?[\d.,]*%?') OR :is_total OR :is_marker)",
        x=tidied(cell(at)),
        is_total=matches(tidied(cell(at)), Shape.TOTAL),
        is_marker=matches(tidied(cell(at)), Shape.MARKER),
    )


def _sums_by_label(
    draft: Draft, label: Sql, is_labelled: Sql, numeric: list[int]
) -> dict[str | None, _Sums]:
    numbers = []
    for at in numeric:
        values = draft.columns[at].values
        mark = draft.request.options.get("decimal") or notations.shown_mark(values)
        # Either reading of 1.234 will do, provided that it adds up.
        for each in mark or ".,":
            text = notations.plain_number(tidied(cell(at)), values, each)
            numbers.append(cast(text, "DOUBLE", or_null=True))
    query = sql(
        """SELECT :label AS label, count(*), count(CASE WHEN :is_labelled THEN 1 END),
            [:sums], [:counts], [:largest] FROM :source GROUP BY 1 ORDER BY 1""",
        label=label,
        is_labelled=is_labelled,
        sums=[sql("sum(:x)", x=x) for x in numbers],
        counts=[sql("count(:x)", x=x) for x in numbers],
        largest=[sql("max(abs(:x))", x=x) for x in numbers],
        source=draft.table.source,
    )
    return {key: _Sums(*figures) for key, *figures in draft.request.engine.rows(query)}


def _totals_among(groups: Mapping[Any, _Sums], rest: _Sums) -> list[str]:
    def is_total(label: str, row: _Sums) -> bool:
        if max(row.counts, default=0) > 1 or (label and row.rows > 1):
            return False
        if not label:
            return _adds_up(row.sums, rest, is_exact=True)
        # Rows of data have labels in other columns too, and a row of totals leaves these blank.
        lacks_labels = not row.labelled and rest.labelled >= max(0.9 * rest.rows, 3)
        return lacks_labels or _adds_up(row.sums, rest, is_exact=False) or _is_mean(row, rest)

    totals = [label for label, row in groups.items() if is_total(label, row)]
    subtotals = [label for label in groups if _is_subtotal(label) and label not in totals]
    columns = zip(*(groups[label].sums for label in subtotals), strict=True)
    sums = [sum(filter(None, column)) or None for column in columns]
    return totals + (subtotals if subtotals and _adds_up(sums, rest, is_exact=True) else [])


def _adds_up(claimed: Sequence[float | None], rest: _Sums, *, is_exact: bool) -> bool:
    """Rounded and withheld figures leave a gap, which matters less the more rows there are."""
    tolerance = 0.005 if is_exact or rest.rows < 10 else 0.2
    matching = [
        abs(total - true) <= tolerance * abs(true) and abs(total) > (1 + 2 * tolerance) * largest
        for total, true, largest in zip(claimed, rest.sums, rest.largest, strict=True)
        if total is not None and true and largest
    ]
    return any(matching) and (rest.rows >= 10 or 2 * sum(matching) >= len(matching))


def _is_mean(row: _Sums, rest: _Sums) -> bool:
    """Whether a row with no other label has each column's mean, to about three digits."""
    pairs = [
        (claimed, true / count)
        for claimed, true, count in zip(row.sums, rest.sums, rest.counts, strict=True)
        if claimed is not None and true
    ]
    is_near = [abs(claimed - mean) <= 0.005 * abs(mean) for claimed, mean in pairs]
    return not row.labelled and rest.rows >= 10 and 2 * sum(is_near) >= len(is_near) > 0


def _keep_codes(draft: Draft) -> None:
    """As numbers, the versions 3.1 and 3.10 would be one, and less than 3.9."""
    shapes = {Shape.INTEGER, Shape.WHOLE, Shape.POINT, Shape.EITHER_POINT}
    for at, each in draft.columns.items():
        if each.wanted or at in draft.table.numbers or not shapes >= each.values.keys():
            continue
        lines = "\n".join(text for group in each.values.values() for text in group.sample)
        # Fractions of one length, as most programs write them, cannot be such codes.
        if not re.search(r"(?m)\.\d$", lines) and Shape.EITHER_POINT not in each.census:
            continue
        texts, padded = set(lines.split()), sorted(re.findall(r"(?m)^\d+\.0*[1-9]\d*0$", lines))
        if not padded or len({len(x.partition(".")[2]) for x in texts} - {0}) < 2:
            continue
        twins = [f"{x.rstrip('0')} and {x}" for x in padded if x.rstrip("0") in texts]
        is_named = re.search(_CODE_NAMES, each.name) and (twins or each.distinct <= _MANY_NUMBERS)
        if is_named or _count_up(padded, texts, each.distinct):
            each.wanted = Kind.TEXT
            examples = twins[0] if twins else f"{padded[0].rstrip('0')} and {padded[0]}"
            draft.note(f"Read codes as text, so that {examples} differ,", each)
        elif twins:
            draft.doubts.append(
                f"In column {each.name!r}, {'; '.join(twins[:5])} are one number. "
                f"If they are codes, give --text {shlex.quote(each.name)}"
            )


def _count_up(padded: list[str], texts: set[str], distinct: int) -> bool:
    """Whether each of 3.10 and 3.20 has a neighbour such as 3.9 or 3.21, and none is like 3.05."""
    parts = [text.split(".") for text in padded]
    neighbours = ({f"{a}.{int(b) - 1}", f"{a}.{int(b) + 1}"} & texts for a, b in parts)
    is_amount = any(re.search(r"^-|\.0\d|\.[5-9]\d", text) for text in texts)
    return distinct <= _MOST_CODES and not is_amount and all(neighbours)


def _fold_case(draft: Draft) -> None:
    """Yes, yes and YES are one label, spelled as a run knows it or else in the commonest way."""
    suspects = [at for at, each in draft.columns.items() if _may_vary_in_case(each, draft)]
    if not suspects:
        return
    counts: dict[int, Counter[str]] = {at: Counter() for at in suspects}
    query = sql("SELECT place, tidy, n FROM :t WHERE tidy <> ''", t=stacked(draft.table, suspects))
    for at, text, count in draft.request.engine.rows(query):
        counts[at][text] += 0 if text in draft.request.nulls else count
    changed = {}
    for at in suspects:
        each, known = draft.columns[at], draft.request.known.get(draft.columns[at].name, ())
        spellings: dict[str, list[str]] = {}
        for text in sorted(
            {*known, *+counts[at]}, key=lambda x: (x not in known, -counts[at][x], x)
        ):
            spellings.setdefault(text.lower(), []).append(text)
        varied = [group for group in spellings.values() if len(group) > 1]
        if not varied or any(group[1] in known for group in varied):
            continue
        if _are_words(varied, spellings):
            changed[at] = _respelled(at, {x: group[0] for group in varied for x in group[1:]})
            example = f"{listed(varied[0][1:])} as {shown(varied[0][0])}"
            advice = " --text keeps them apart."
            draft.note(f"Joined labels that differ only in case, such as {example},", each, advice)
        elif all(x.isalpha() and (x.islower() or x.isupper()) for group in varied for x in group):
            draft.doubts.append(
                f"Column {each.name!r} has labels that differ only in case, such as "
                f"{listed(varied[0])}. They may be codes, and are kept apart."
            )
    draft.edit(changed)


def _may_vary_in_case(column: TextColumn, draft: Draft) -> bool:
    is_text = column.wanted in (None, Kind.TEXT) and column.values.keys() & _LABELS
    if not is_text or column.is_verbatim or column.distinct > _MOST_LABELS:
        return False
    known, groups = draft.request.known.get(column.name, ()), column.census.values()
    texts = {*known, *(text for group in groups for text in group.sample)}
    is_unseen = known and any(group.distinct > len(group.sample) for group in groups)
    return bool(is_unseen) or len({text.lower() for text in texts}) < len(texts)


def _are_words(varied: list[list[str]], spellings: Mapping[str, list[str]]) -> bool:
    """Whether labels are words, which mean the same in any case, not codes like aB or Aa."""

    def is_odd(text: str) -> bool:
        tokens = re.findall(r"[^\W_]+", text)
        usual = ({x.lower(), x.upper(), x.capitalize()} for x in tokens)
        pairs = zip(tokens, usual, strict=True)
        return not all(x in forms and (x.isalpha() or x.isdigit()) for x, forms in pairs)

    def is_word(group: list[str]) -> bool:
        word = group[0].lower()
        has_syllable = re.search(r"[aeiouy]|[^\x00-\x7f]", word) and re.search(r"[^\W\d_]{3}", word)
        is_spoken = (has_syllable and len(set(word)) > 1) or word in ("no", "ok", "ja", "si", "sí")
        return bool(is_spoken) and sum(map(is_odd, group)) <= (len(word) > 5)

    if any(pair <= spellings.keys() <= {*pair, "u", "?"} for pair in map(set, ("yn", "tf", "mf"))):
        return True
    labels = [text for group in spellings.values() for text in group]
    return 2 * sum(map(is_word, varied)) >= len(varied) and 2 * sum(map(is_odd, labels)) < len(
        labels
    )


def _respelled(at: int, spellings: Mapping[str, str]) -> Sql:
    return sql(
        "COALESCE(list_extract([:new], list_position([:old], :text)), :cell)",
        new=[literal(text) for text in spellings.values()],
        old=[literal(text) for text in spellings],
        text=tidied(cell(at)),
        cell=cell(at),
    )


def _restore_line_ends(draft: Draft) -> None:
    """Every line end is read as a newline, but a run may know a label that has another."""
    changed = {}
    for at, each in draft.columns.items():
        known = draft.request.known.get(each.name, ())
        if spellings := {re.sub("\r\n?", "\n", x): x for x in known if "\r" in x}:
            changed[at] = _respelled(at, spellings)
    draft.edit(changed)
