"""`subdisc audit`."""

from typing import Annotated, Any

import typer

import subdisc_sql as sd

from . import flags
from .audit_flags import AUDIT_FLAGS, PANEL
from .audit_output import print_audit
from .failures import LEAK_FOUND
from .keeping import keeping, note_stored
from .output import Format
from .source_flags import SOURCE_FLAGS


@flags.with_flags(AUDIT_FLAGS, SOURCE_FLAGS)
def audit(
    source: flags.Source,
    sensitive: Annotated[
        str, flags.option("--sensitive", "COL", "The column that must stay private.", PANEL)
    ],
    fail_on_leak: Annotated[
        bool, flags.option("--fail-on-leak", None, f"Exit with {LEAK_FOUND} if there is a leak.")
    ] = False,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    name: flags.Name = None,
    no_store: flags.NoStore = False,
    report: flags.Report = None,
    **options: Any,
) -> None:
    """Find the simple rules by which a reader of a release could infer a private column.

    Example: subdisc audit census.csv --sensitive AGI --suggest

    Example: subdisc audit release.csv --sensitive diagnosis --original full.csv --key id
    """
    result = sd.audit(source, sensitive, name=name, **options)
    with keeping(result, None if no_store else store, report) as stored:
        print_audit(result.to_dict(), output_format)
        note_stored(stored, store)
    if fail_on_leak and result.leak:
        raise typer.Exit(LEAK_FOUND)
