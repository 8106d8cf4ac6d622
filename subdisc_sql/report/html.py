"""A result as HTML: one file that works offline, or a small table for a notebook."""

import base64
import functools
import hashlib
import re
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from os import PathLike
from typing import TYPE_CHECKING

from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Severity
from subdisc_sql.report.charts import title_of
from subdisc_sql.report.formats import whole
from subdisc_sql.report.line_breaks import LineBreaks
from subdisc_sql.report.tables import VERDICTS, Field, Table
from subdisc_sql.report.view import HasView, View, require_report_extra, view_of
from subdisc_sql.sources.object_stores import destination, whole_file
from subdisc_sql.version import __version__

if TYPE_CHECKING:
    import jinja2

MOST_ROWS = 5_000
_ROWS_IN_A_NOTEBOOK = 30
# The folder of a path or URL that stands alone, or after a table's name.
_FOLDER = re.compile(r"(?s)^(?:[^/\\]*? in )?(.*[/\\])(?=.)")


def write_report(result: HasView | View, path: str | PathLike[str]) -> None:
    """Write a result's report. The file appears only once it is whole."""
    page, target = report_html(result), destination(path)
    try:
        with whole_file(target) as draft:
            draft.write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error


def report_html(result: HasView | View) -> str:
    require_report_extra()
    view = view_of(result)
    page = view.page()
    families = {section.charts for section in page.sections}
    figures = [each for each in view.figures() if each.family in families]
    drawn = {each.family for each in figures}
    sections = [
        each
        for each in page.sections
        if each.charts in drawn or (each.table.records if each.table else not each.charts)
    ]
    scripts = [*([_vega()] if figures else []), _asset("report.js")]
    source = ", ".join(dict.fromkeys(map(without_folder, page.sources)))
    notes = [each for each in view.notes if each.fact]
    return _template().render(
        page=page,
        sections=sections,
        source=source,
        without_folders=functools.partial(without_folders, sources=page.sources),
        pieces=LineBreaks.of(each.table for each in sections if each.table).pieces,
        # A warning casts doubt on the finding, so it comes first.
        warnings=[each.for_readers for each in notes if each.severity is Severity.WARNING],
        remarks=[each.fact for each in notes if each.severity is Severity.NOTE],
        skipped=view.skipped,
        figures=figures,
        most_rows=MOST_ROWS,
        styles=_asset("report.css"),
        scripts=scripts,
        script_hashes=[_digest(script) for script in scripts],
    )


def without_folder(source: str) -> str:
    """A source's name without the folder or server that holds it."""
    name = source.partition("?")[0] if "://" in source else source
    found = _FOLDER.match(name)
    return name[: found.start(1)] + name[found.end(1) :] if found else name


def without_folders(text: str, sources: Sequence[str]) -> str:
    """A text that names the sources without their folders, since a report is passed on."""
    for source in sources:
        text = text.replace(source, without_folder(source))
        if (found := _FOLDER.match(source)) and len(found[1]) > 1:
            text = text.replace(found[1], "")
    return text


def notebook_html(view: View) -> str:
    """The finding and the main table. It needs no extra."""
    first, *others = map(escape, view.sentences())
    parts = [
        f"<p><strong>{first}</strong> {' '.join(others)}</p>",
        *(each for table in view.tables() for each in _plain_tables(table)),
        *(f"<p><small>{escape(note)}</small></p>" for note in view.notes),
    ]
    # Without these classes, a notebook would typeset the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _plain_tables(table: Table) -> Iterator[str]:
    def row(tag: str, texts: Sequence[str]) -> str:
        sides = ("right" if field.figure else "left" for field in fields)
        cells = zip(sides, map(escape, texts), strict=True)
        joined = "".join(f'<{tag} style="text-align: {s}">{text}</{tag}>' for s, text in cells)
        return f"<tr>{joined}</tr>"

    shown = table.head(_ROWS_IN_A_NOTEBOOK).filled()
    fields: list[Field] = [each for each in shown.fields if each.style != "gauge"]
    for heading, records in shown.groups().items():
        head = row("th", [field.heading for field in fields])
        body = "".join(row("td", [field.text(record) for field in fields]) for record in records)
        yield f"<p>{escape(heading)}</p>" if heading else ""
        yield f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    if (more := len(table.records) - _ROWS_IN_A_NOTEBOOK) > 0:
        yield f"<p>And {more:,} more: <code>to_pandas()</code> has all.</p>"


@functools.cache
def _template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["whole"] = whole
    shared = {"version": __version__, "verdicts": VERDICTS, "title_of": title_of}
    shared["comparisons"] = LineBreaks().pieces
    return environment.from_string(_asset("report.html"), globals=shared)


@functools.cache
def _vega() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script."""
    import vl_convert

    return vl_convert.javascript_bundle()  # type: ignore[call-arg]


def _asset(name: str) -> str:
    return files("subdisc_sql.report").joinpath("templates", name).read_text(encoding="utf-8")


def _digest(script: str) -> str:
    """By this the page's content security policy allows its own scripts, and no others."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
