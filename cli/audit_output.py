"""How an audit is printed: the verdict, then the tables behind it."""

from subdisc_sql.report.audit_tables import audit_tables
from subdisc_sql.report.tables import Record, Table
from subdisc_sql.text import counted

from .messages import note
from .output import Format, print_csv, print_json, print_table, print_text

_ROWS_SHOWN = 12
_MODEL_KEYS = (
    *("method", "classes", "terms", "baseline", "accuracy", "accuracy_best"),
    *("nor", "trl", "arl", "nauck"),
)


def print_audit(audit: Record, output_format: Format) -> None:
    if output_format is Format.JSON:
        print_json(audit)
    elif output_format is Format.CSV:
        print_csv(_MODEL_KEYS, audit["models"])
        note(audit["verdict"][0])
    else:
        _print_readable(audit, output_format)
    for text in audit["notes"]:
        note(text)
    if audit["exposed_rows"] is not None:
        rows = counted(audit["exposed_rows"], "exposed row")
        note(f"Wrote {rows}. That file is as private as the sensitive column.")


def _print_readable(audit: Record, output_format: Format) -> None:
    def section(title: str, table: Table, most: int | None = _ROWS_SHOWN) -> None:
        if most and table.total > most:
            title += f" ({most} of {table.total:,}; --format json has all)"
        if table.records:
            print_text(title, output_format, "bold")
            print_table(table.fields, table.records[:most], output_format)

    headline, *sentences = audit["verdict"]
    print_text(headline, output_format, "bold")
    for sentence in sentences:
        print_text(sentence, output_format)
    tables = audit_tables(audit)
    section("Rules that give it away", tables["rules"])
    section("Classes, on unseen rows", tables["classes"])
    section("Columns, worst first", tables["columns"])
    section("Models: accuracy over the held-out folds, and simplicity", tables["models"], None)
    if anonymity := audit["anonymity"]:
        section(f"Anonymity by {', '.join(anonymity['quasi'])}", tables["anonymity"])
