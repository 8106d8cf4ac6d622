"""Printing a mined result, for `mine` and `show`."""

import shlex
from typing import TYPE_CHECKING

from subdisc_sql.report.findings import headline, legend, what_to_try
from subdisc_sql.report.tables import Field

from .flags import DEFAULT_STORE
from .messages import note, note_skipped
from .output import (
    Format,
    page_width,
    print_csv,
    print_json,
    print_sentences,
    print_styled,
    print_table,
    print_text,
)
from .rule_layout import RuleLayout
from .rule_lines import Section, figure_headings, rule_sections

if TYPE_CHECKING:
    from subdisc_sql import Result


def print_rules(result: "Result", output_format: Format, details: bool) -> None:
    if output_format is Format.JSON:
        print_json(result.to_dict())
    elif output_format is Format.CSV:
        _print_records(result)
    else:
        _print_for_reading(result, output_format, details)
    if not result.rules and output_format in (Format.JSON, Format.CSV):
        note(" ".join([*headline(result.run), what_to_try(result.run)]))


def note_remarks(result: "Result") -> None:
    note_skipped(vars(each) for each in result.run.skipped)
    for text in result.notes:
        note(text, style="yellow")


def note_next_step(result: "Result", store: str) -> None:
    if result.rules:
        # A URL may hold a password, so it is not repeated in a line that is meant to be copied.
        shown_store = "URL" if "://" in store else shlex.quote(store)
        where = "" if store == DEFAULT_STORE else f" --store {shown_store}"
        note(f"Next: subdisc show{where} --details         (what each condition adds)")
        note(f"      subdisc predict NEW_DATA{where} --output scored.csv")


def _print_records(result: "Result") -> None:
    from subdisc_sql.rules.plain import figure_names

    records = result.to_records()
    keys = [*figure_names(result.run.rule_set), *(key for record in records for key in record)]
    print_csv(list(dict.fromkeys(keys)), records)


def _print_for_reading(result: "Result", output_format: Format, details: bool) -> None:
    run = result.run
    print_sentences(headline(run), output_format, "bold")
    if not result.rules:
        print_text(what_to_try(run), output_format)
        return
    sections = rule_sections(run.rule_set, details)
    if output_format is Format.MARKDOWN:
        _print_markdown(sections)
    else:
        _print_laid_out(sections)
    print_sentences(legend(run.rule_set), output_format, "dim")


def _print_markdown(sections: list[Section]) -> None:
    figures = [Field(heading, heading, str) for heading in figure_headings(sections)]
    fields = [Field("rank", "#", str), Field("text", "Rule"), *figures]
    for section in sections:
        print_text(section.heading, Format.MARKDOWN, "bold")
        records = [
            {"rank": line.rank, "text": " ".join(line.parts), **line.figures}
            for line in section.lines
        ]
        print_table(fields, records, Format.MARKDOWN)


def _print_laid_out(sections: list[Section]) -> None:
    layout = RuleLayout(sections, page_width())
    for section in sections:
        for row, style in layout.render(section):
            print_styled(row, style)
        print()
