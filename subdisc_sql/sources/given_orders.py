"""Reading `--order "COL: first, second, ..."`, and holding it against the column's values."""

import difflib
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from subdisc_sql.columns import Column, Kind
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.model.orders import MOST_ORDERED
from subdisc_sql.queries.build import as_exact, column, sql
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import QUOTED, in_case_of, listed, unquoted

_MISSPELT = 0.8


def with_given_orders(relation: Relation, given: Iterable[str]) -> Relation:
    """Give columns the order that the user declared for their categories."""
    for text in given:
        relation = _ordered(relation, *_parsed(text, relation))
    return relation


def with_earlier_orders(relation: Relation, earlier: Sequence[str]) -> Relation:
    """Apply a stored run's orders, unless others were given, as far as they fit these rows."""
    if not earlier or "order" in relation.read_options:
        return relation
    for text in earlier:
        with suppress(InputError):
            relation = replace(with_given_orders(relation, [text]), notes=relation.notes)
    return replace(relation, read_options={**relation.read_options, "order": earlier})


def categories_of(relation: Relation, found: Column) -> list[str] | None:
    """List a text column's values, or give None if they are too many to have an order."""
    query = sql(
        "SELECT DISTINCT :x FROM :source WHERE :x IS NOT NULL LIMIT :most",
        x=as_exact(column(found.name), found.kind),
        source=relation.source,
        most=MOST_ORDERED + 1,
    )
    values = sorted(str(value) for (value,) in relation.engine.rows(query))
    return values if len(values) <= MOST_ORDERED else None


def _parsed(text: str, relation: Relation) -> tuple[Column, list[str]]:
    splits = [(text[: x.start()].strip(), text[x.end() :]) for x in re.finditer(":", text)]
    if not splits:
        raise InputError(
            f'--order takes a column and its values, as in "size: S, M, L", not {text!r}.'
        )
    name, values = next((x for x in splits if relation.has_column(unquoted(x[0]))), splits[0])
    # Where the values are set apart by spaces too, a bare comma belongs to one, as in 10,000.
    comma = r",\s" if re.search(r",\s", values) else ","
    items = re.findall(rf"\s*({QUOTED}|.+?)\s*(?:{comma}|$)", values.strip())
    return relation.column(unquoted(name)), [*map(unquoted, items)]


def _ordered(relation: Relation, found: Column, given: list[str]) -> Relation:
    name = found.name
    if found.kind is not Kind.TEXT:
        raise InputError(
            f"--order is for columns of labels, and {name!r} holds {found.kind} values. "
            "To read a file's column as labels, give --text."
        )
    if (held := categories_of(relation, found)) is None:
        raise InputError(
            f"--order takes a column of up to {MOST_ORDERED} values: {name!r} has more."
        )
    order = tuple(in_case_of(held, each) for each in given)
    if len(set(order)) < max(len(order), 2):
        raise InputError(f"--order must name two or more values of {name!r}, each once.")
    absent, left = [x for x in order if x not in held], [x for x in held if x not in order]
    for value in absent:
        if len(order) - len(absent) < 2 or difflib.get_close_matches(value, left, 1, _MISSPELT):
            raise unknown(f"{name!r} value", value, left)
    notes = [Message(f"The order of {name!r} leaves out {listed(left)}, which stand apart.")]
    columns = tuple(replace(x, order=order) if x.name == name else x for x in relation.columns)
    return replace(relation, columns=columns, notes=(*relation.notes, *notes * bool(left)))
