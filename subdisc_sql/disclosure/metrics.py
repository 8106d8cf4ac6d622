"""An audit's figures as rows of the store's `metrics` table."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from subdisc_sql.store.metrics import Metric

if TYPE_CHECKING:
    from subdisc_sql.disclosure.result import Audit


def audit_metrics(audit: "Audit") -> Iterator[Metric]:
    strongest = audit.strongest
    yield Metric("leak", audit.leak)
    yield Metric("advantage", strongest.advantage, method=strongest.method)
    for model in audit.models:
        variant = f"classes={model.classes}" + (f", terms={model.terms}" if model.terms else "")
        names = "baseline accuracy accuracy_best nor trl arl nauck withheld_rules"
        yield from _figures(model, names, method=model.method, model=variant)
    for rank, column in enumerate(audit.columns, 1):
        yield Metric("importance", column.importance, rank=rank, column=column.column)
    for risk in audit.classes:
        about = {
            "method": risk.found_by,
            "model": f"classes={risk.classes}",
            "target_class": risk.label,
        }
        yield from _figures(risk, "leak share confidence lift lift_low recall", "class_", **about)
    if audit.anonymity:
        yield from _figures(audit.anonymity, "k l entropy_l p t")
    for name in audit.suggestion.withhold if audit.suggestion else ():
        yield Metric("withhold", True, column=name)


def _figures(finding: object, names: str, prefix: str = "", **about: Any) -> Iterator[Metric]:
    return (Metric(prefix + name, getattr(finding, name), **about) for name in names.split())
