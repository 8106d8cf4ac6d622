"""A result as one HTML file that works offline."""

import base64
import functools
import hashlib
import tempfile
from collections.abc import Callable
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subdisc_sql.errors import InputError
from subdisc_sql.report import figures, meanings, pages
from subdisc_sql.report.extra import require_report_extra
from subdisc_sql.report.plots import figures_of
from subdisc_sql.report.subjects import Reportable, subject_of
from subdisc_sql.text import counted
from subdisc_sql.version import __version__

if TYPE_CHECKING:
    import jinja2

_PAGES: dict[str, Callable[[Any], dict[str, Any]]] = {
    "mine": pages.mining_page,
    "evaluate": pages.evaluation_page,
    "check": pages.check_page,
    "audit": pages.audit_page,
}


def write_report(result: Reportable, path: str | PathLike[str]) -> None:
    """Write the report of what `mine`, `evaluate`, `check` or `audit` returned.

    The file appears only once it is whole.
    """
    page, target = report_html(result), Path(path).expanduser()
    try:
        with tempfile.TemporaryDirectory(prefix=".subdisc-", dir=target.parent) as folder:
            draft = Path(folder, "report.html")
            draft.write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error


def report_html(result: Reportable) -> str:
    require_report_extra()
    kind, subject = subject_of(result)
    charts = list(figures_of(result))
    scripts = [*([_vega()] if charts else []), _asset("report.js")]
    template = _templates().get_template(f"{kind}.html")
    return template.render(
        _PAGES[kind](subject),
        figures=charts,
        styles=_asset("report.css"),
        scripts=scripts,
        script_hashes=[_digest(script) for script in scripts],
    )


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("subdisc_sql.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (counted, figures.number, figures.percent, figures.times, figures.whole)
    environment.filters |= {each.__name__: each for each in formats}
    environment.tests |= {"warning": lambda note: "Warning: " in note}
    environment.globals |= {"version": __version__, "verdicts": meanings.VERDICTS}
    return environment


@functools.cache
def _vega() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script, in the version that Altair writes for."""
    import altair as alt
    import vl_convert

    version = alt.SCHEMA_VERSION.rpartition(".")[0]
    return vl_convert.javascript_bundle(vl_version=version)  # type: ignore[call-arg]


def _asset(name: str) -> str:
    return files("subdisc_sql.report").joinpath("templates", name).read_text(encoding="utf-8")


def _digest(script: str) -> str:
    """By this the page's content security policy allows its own scripts, and no others."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
