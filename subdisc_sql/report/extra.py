"""The optional libraries behind reports and plots."""

from importlib.util import find_spec

from subdisc_sql.errors import MissingExtraError


def require_report_extra(feature: str = "An HTML report") -> None:
    """Imports nothing, so that a command can ask before its long work starts."""
    if not all(map(find_spec, ("altair", "jinja2", "vl_convert"))):
        raise MissingExtraError(feature, "report")
