"""`subdisc show`."""

import subdisc_sql as sd

from . import flags
from .output import Format
from .rule_output import note_remarks, print_rules


def show(
    run: flags.RunName = None,
    store: flags.Store = flags.DEFAULT_STORE,
    output_format: flags.OutputFormat = Format.TABLE,
    details: flags.Details = False,
) -> None:
    """Print the rules of a stored run.

    Example: subdisc show --run churn --details
    """
    result = sd.load(store, run)
    print_rules(result, output_format, details)
    note_remarks(result)
