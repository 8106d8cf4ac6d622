"""The keyword `dry_run`, which every question takes."""

import functools
import inspect
from typing import Any, cast

from subdisc_sql.errors import unknown
from subdisc_sql.model.declarations import Declared, Function, Option

DRY_RUN = Declared(
    "dry_run",
    Option(
        "Output", None, "Say what would be read and about how often. Reads no row, writes nothing."
    ),
    bool,
    is_repeatable=False,
    default=None,
)


def plannable(question: Function) -> Function:
    """Give a function that `takes` options the keyword `dry_run`, for a `Plan` of its run."""
    signature = inspect.signature(question)
    *own, rest = signature.parameters.values()

    @functools.wraps(question)
    def asked(*arguments: Any, dry_run: bool | None = None, **keywords: Any) -> Any:
        if dry_run is None or not DRY_RUN.checked(dry_run):
            return question(*arguments, **keywords)
        from subdisc_sql.commands.plan import plan

        given = signature.bind(*arguments, **keywords).arguments
        for name in given.pop(rest.name, ()):
            raise unknown("option", name, signature.parameters)
        return plan(question.__name__, given)

    keyword = inspect.Parameter("dry_run", rest.KEYWORD_ONLY, default=None, annotation=bool | None)
    asked.__signature__ = signature.replace(parameters=[*own, keyword, rest])  # type: ignore[attr-defined]
    asked.__doc__ = f"{question.__doc__}\n    {DRY_RUN.name}: {DRY_RUN.help}"
    return cast(Function, asked)
