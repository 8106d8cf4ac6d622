"""How an audit is printed: the verdict, then the tables behind it."""

from collections.abc import Sequence

from subdisc_sql.report import figures
from subdisc_sql.report.tables import Field, Record
from subdisc_sql.text import counted

from .messages import note
from .output import Format, print_csv, print_json, print_table, print_text

_ROWS_SHOWN = 12
_MODEL_KEYS = (
    *("method", "classes", "terms", "baseline", "accuracy", "accuracy_best"),
    *("nor", "trl", "arl", "nauck"),
)
_RULES = (
    Field("text", "Rule"),
    Field("size", "Rows", figures.whole),
    Field("confidence", "Right", figures.percent),
    Field("lift", "Lift", figures.times),
)
_CLASSES = (
    Field("label", "Class"),
    Field("range", "Values"),
    Field("share", "Share", figures.percent),
    Field("confidence", "Right", figures.percent),
    Field("lift", "Lift", figures.times),
    Field("recall", "Found", figures.percent),
    Field("leak", "Leak"),
)
_COLUMNS = (
    Field("column", "Column"),
    Field("importance", "Importance", "{:.3f}".format),
    Field("accuracy", "Accuracy alone", figures.percent),
    Field("partner", "Together with"),
)
_MODELS = (
    Field("method", "Method"),
    Field("classes", "Classes", figures.whole),
    Field("terms", "Terms", figures.whole),
    Field("baseline", "Guess", figures.percent),
    Field("accuracy", "Mean", figures.percent),
    Field("accuracy_best", "Best", figures.percent),
    Field("nor", "NOR", figures.whole),
    Field("trl", "TRL", figures.whole),
    Field("arl", "ARL", "{:.2f}".format),
    Field("nauck", "Nauck", "{:.3f}".format),
    Field("withheld_rules", "Withheld", lambda count: figures.whole(count) if count else ""),
)
_ANONYMITY = (
    Field("k", "k", figures.whole),
    Field("l", "Distinct l", figures.whole),
    Field("entropy_l", "Entropy l", figures.whole),
    Field("p", "p", figures.whole),
    Field("t", "t", "{:.3f}".format),
    Field("groups", "Groups", figures.whole),
    Field("small_group_rows", "Rows in small groups", figures.whole),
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
    def section(title: str, fields: Sequence[Field], records: Sequence[Record]) -> None:
        if records:
            print_text(title, output_format, "bold")
            used = [each for each in fields if any(each.text(record) for record in records)]
            print_table(used, records, output_format)

    def first_of(title: str, fields: Sequence[Field], records: Sequence[Record]) -> None:
        if len(records) > _ROWS_SHOWN:
            title += f" ({_ROWS_SHOWN} of {len(records):,}; --format json has all)"
        section(title, fields, records[:_ROWS_SHOWN])

    headline, *sentences = audit["verdict"]
    print_text(headline, output_format, "bold")
    for sentence in sentences:
        print_text(sentence, output_format)
    first_of("Rules that give it away", _RULES, audit["rules"])
    classes = [
        each for each in audit["classes"] if each["classes"] == audit["strongest"]["classes"]
    ]
    first_of(
        "Classes, on unseen rows", _CLASSES, sorted(classes, key=lambda each: not each["leak"])
    )
    first_of("Columns, worst first", _COLUMNS, audit["columns"])
    section("Models: accuracy over the held-out folds, and simplicity", _MODELS, audit["models"])
    if anonymity := audit["anonymity"]:
        section(f"Anonymity by {', '.join(anonymity['quasi'])}", _ANONYMITY, [anonymity])
