"""Hierarchies in the form of ARX and anjana: a line for each value, then its coarser labels."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from subdisc_sql.columns import Column
from subdisc_sql.errors import InputError
from subdisc_sql.methods.protecting.cells import Candidate, Cells
from subdisc_sql.methods.protecting.recoding import Form, Recoding, as_label
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.text_files import read_text
from subdisc_sql.text import counted, shown


@dataclass(frozen=True)
class HierarchyFile:
    """The `labels` of each value, from the finest to the coarsest."""

    path: str
    labels: Mapping[str, Sequence[str]]

    @classmethod
    def read(cls, path: str) -> "HierarchyFile":
        lines = read_text(Path(path), "the hierarchy").splitlines(keepends=True)
        # A label such as [20, 30) has a comma, so a delimiter that parts every line alike wins.
        for delimiter in ";\t,":
            try:
                rows = [x for x in csv.reader(lines, delimiter=delimiter) if "".join(x).strip()]
            except csv.Error as error:
                raise InputError(f"Cannot read the hierarchy {path}: {error}.") from error
            if len({*map(len, rows)}) == 1 and len(rows[0]) > 1:
                break
        else:
            raise InputError(
                f"Every line of the hierarchy {path} needs a value and the same number of labels, "
                "parted by semicolons, tabs or commas."
            )
        labels: dict[str, list[str]] = {}
        filled = [column for column in zip(*rows, strict=True) if "".join(column).strip()]
        for value, *own in (map(str.strip, row) for row in zip(*filled, strict=True)):
            if labels.setdefault(value, own) != own or not (own and all(own)):
                raise InputError(
                    f"The hierarchy {path} must give {shown(value)} one label at each level."
                )
        return cls(path, labels)

    def levels(self, source: Column, populations: Sequence[Population]) -> Iterator[Candidate]:
        cells = Cells.of(as_label(source), populations)
        labels = {_plain(value, source): own for value, own in self.labels.items()}
        own = {each: labels.get(_plain(each, source), ()) for each in cells.codes[1:]}
        if lacking := [value for value, found in own.items() if not found]:
            raise InputError(
                f"The hierarchy {self.path} has no line for {counted(len(lacking), 'value')} of "
                f"{source.name!r}, such as {shown(lacking[0])}."
            )
        # The values that these rows lack are kept for the next file of a recipe.
        every = {**{x: found for x, found in labels.items() if x not in own}, **own}
        for level in zip(*every.values(), strict=True):
            recoding = Recoding(source.name, Form.GROUPS, values=tuple(every), labels=level)
            yield Candidate(recoding, cells.merged(level[len(every) - len(own) :]))


def _plain(value: str, source: Column) -> str:
    """A value in one spelling: 39.0 is 39, and True is true."""
    if source.kind.is_number:
        try:
            return f"{float(value):.15g}"
        except ValueError:
            return value
    return value.lower() if value.lower() in ("true", "false") else value.strip()
