"""What a result gains by having a view."""

from abc import ABC, abstractmethod
from typing import Any

from subdisc_sql.report.view import View


class Viewable(ABC):
    """A result that can be printed, reported on, plotted and shown in a notebook."""

    @abstractmethod
    def view(self) -> View:
        """The result in sentences, tables and charts."""

    def plot(self, name: str | None = None) -> Any:
        """The result's main chart, or the one of that name, as an Altair chart."""
        from subdisc_sql.report.charts import plot

        return plot(self, name)

    def _repr_html_(self) -> str:
        from subdisc_sql.report.html import notebook_html

        return notebook_html(self.view())
