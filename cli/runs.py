"""`subdisc runs`."""

from dataclasses import asdict

import subdisc_sql as sd
from subdisc_sql.report.figures import whole
from subdisc_sql.report.tables import Field, Record

from . import flags
from .messages import note
from .output import Format, page_width, print_csv, print_json, print_table

_FIELDS = (
    Field("name", "Run"),
    Field("created_at", "When"),
    Field("kind", "Kind"),
    Field("method", "Method"),
    Field("target", "Target"),
    Field("source", "Source"),
    Field("rows", "Rows", whole),
    Field("n_rules", "Rules", whole),
)
_WIDE = 130
_ONLY_IF_WIDE = ("target", "source")


def runs(
    store: flags.Store = flags.DEFAULT_STORE, output_format: flags.OutputFormat = Format.TABLE
) -> None:
    """List the runs in a store, newest first.

    Example: subdisc runs --store rules.duckdb
    """
    records = [asdict(each) for each in sd.runs(store)]
    if output_format is Format.JSON:
        print_json({"runs": records})
    elif output_format is Format.CSV:
        print_csv(["run_id", *(field.key for field in _FIELDS)], records)
    elif records:
        is_narrow = output_format is Format.TABLE and page_width() < _WIDE
        fields = [each for each in _FIELDS if not (is_narrow and each.key in _ONLY_IF_WIDE)]
        print_table(fields, [_for_reading(record) for record in records], output_format)
    if not records:
        note(f"There are no runs in {store}. Make one with subdisc mine.")


def _for_reading(record: Record) -> Record:
    return {**record, "created_at": f"{record['created_at'].astimezone():%Y-%m-%d %H:%M}"}
