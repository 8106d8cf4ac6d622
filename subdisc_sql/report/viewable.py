"""Charts and notebook tables, whose libraries are imported only when they are asked for."""

from typing import Any


class Viewable:
    def plot(self: Any, name: str | None = None) -> Any:
        """The result's main chart, or the one of that name, as an Altair chart."""
        from subdisc_sql.report.plots import plot

        return plot(self, name)

    def _repr_html_(self: Any) -> str:
        from subdisc_sql.report.notebook import table_html

        return table_html(self)
