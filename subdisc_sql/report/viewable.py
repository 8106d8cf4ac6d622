"""Which view serves which kind of result, and what a result gains by having one.

Views are imported on use, so that a command pays only for the one that it shows.
"""

import importlib
from typing import Any, ClassVar

from subdisc_sql.report.view import View
from subdisc_sql.results.audit import Findings
from subdisc_sql.results.evaluation import EvaluationResult
from subdisc_sql.results.serialise import from_json

# By the command that made the result: the module of this package, and its class. A view of a
# result with rules takes the `Run`, and any other the object that `--format json` prints.
VIEWS = {
    "mine": ("mining", "MiningView"),
    "measure": ("mining", "MiningView"),
    "compare": ("compare", "CompareView"),
    "check": ("check", "CheckView"),
    "evaluate": ("evaluation", "EvaluationView"),
    "audit": ("audit", "AuditView"),
}
_STORED: dict[str, type] = {"audit": Findings, "evaluate": EvaluationResult}


def view_for(kind: str, subject: Any) -> View:
    module, name = VIEWS[kind]
    if kind in _STORED:
        subject = from_json(_STORED[kind], subject)
    view: View = getattr(importlib.import_module(f"{__package__}.{module}"), name)(subject)
    return view


class Viewable:
    """A result that can be printed, reported on, plotted and shown in a notebook."""

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls._kind = kind

    def view(self: Any) -> View:
        """The result in sentences, tables and charts."""
        return view_for(self._kind, self.to_dict())

    def plot(self, name: str | None = None) -> Any:
        """The result's main chart, or the one of that name, as an Altair chart."""
        from subdisc_sql.report.charts import plot

        return plot(self, name)

    def _repr_html_(self) -> str:
        from subdisc_sql.report.html import notebook_html

        return notebook_html(self.view())
