"""Mine short, readable rules from tables, with all counting done in SQL."""

import importlib
from typing import TYPE_CHECKING, Any

from subdisc_sql.errors import EngineError, InputError, MissingExtraError, StoreError, SubdiscError
from subdisc_sql.version import __version__

if TYPE_CHECKING:
    from subdisc_sql.commands.audit import Audit, audit
    from subdisc_sql.commands.check import BrokenRulesError, Check, check
    from subdisc_sql.commands.compare import compare
    from subdisc_sql.commands.describe import Description, describe
    from subdisc_sql.commands.evaluate import Evaluation, evaluate
    from subdisc_sql.commands.measure import measure
    from subdisc_sql.commands.mine import load, mine, predict, runs
    from subdisc_sql.commands.plan import Plan
    from subdisc_sql.commands.protect import Protection, protect
    from subdisc_sql.commands.result import Result
    from subdisc_sql.commands.rows import rows

__all__ = [
    "Audit",
    "BrokenRulesError",
    "Check",
    "Description",
    "EngineError",
    "Evaluation",
    "InputError",
    "MissingExtraError",
    "Plan",
    "Protection",
    "Result",
    "StoreError",
    "SubdiscError",
    "__version__",
    "audit",
    "check",
    "compare",
    "describe",
    "evaluate",
    "load",
    "measure",
    "mine",
    "predict",
    "protect",
    "rows",
    "runs",
]

# Each name is imported on first use, so that a command pays only for what it runs.
_MODULES = {
    **dict.fromkeys(("load", "mine", "predict", "runs"), "mine"),
    **dict.fromkeys(("Audit", "audit"), "audit"),
    **dict.fromkeys(("Protection", "protect"), "protect"),
    **dict.fromkeys(("BrokenRulesError", "Check", "check"), "check"),
    **dict.fromkeys(("Evaluation", "evaluate"), "evaluate"),
    **dict.fromkeys(("Description", "describe"), "describe"),
    "Plan": "plan",
    **{name: name for name in ("compare", "measure", "rows")},
    "Result": "result",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.commands.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
