"""`protect`: write the least coarsened release that passes the audit."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from sqlglot import exp

from subdisc_sql.commands.audit import Audit, audit
from subdisc_sql.commands.keywords import ProtectKeywords
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.coarsening import GeneralisationSearch, Levels
from subdisc_sql.methods.auditing.options import PROTECTING, AuditOptions, for_each_sensitive
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.methods.prediction.outputs import check_output, write_file
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, aliased, literal, named, sql, table
from subdisc_sql.report.protection import ProtectionView
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.audit import Status
from subdisc_sql.results.protection import ProtectionResult
from subdisc_sql.results.serialise import json_object, to_json
from subdisc_sql.sources.databases import table_parts
from subdisc_sql.sources.object_stores import Destination, whole_file
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import READING_ALONE, SourceOptions, split_options
from subdisc_sql.sources.readers import parquet
from subdisc_sql.sources.readers.files import format_by_name
from subdisc_sql.sources.relation import Relation

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Protection", "protect"]


class Protection(ProtectionResult, Viewable):
    """A written release, with its `changes`, its `audit`, and the `sql` that selects it."""

    audit: Audit

    @property
    def summary(self) -> tuple[Message, ...]:
        """A few plain sentences, the headline first."""
        return tuple(ProtectionView(self).sentences())

    def view(self) -> View:
        return ProtectionView(self)

    def to_dict(self) -> dict[str, Any]:
        """The object that `subdisc protect --format json` prints."""
        return {"summary": to_json(self.summary), **json_object(self)}

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each column."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.changes))

    def __repr__(self) -> str:
        return "\n".join(self.summary)


@takes(PROTECTING, READING_ALONE)
@guarding_inputs()
def protect(
    source: Any,
    sensitive: str | Sequence[str],
    output: str | PathLike[str],
    **options: Unpack[ProtectKeywords],
) -> Protection:
    """Write `source` to the file `output`, coarsened until an audit of `sensitive` is clear.

    Numbers and dates are widened into ranges, categories merged and cells blanked; a column is
    dropped if nothing less will do. If the aim cannot be met, it raises `InputError` and writes
    nothing. The options are the flags of `subdisc protect`.
    """
    reading, given = split_options(options, READING_ALONE)
    given = checked(PROTECTING, given, "protect option")
    keep = given.pop("keep", ())
    if given.get("quasi") and not given.get("min_k"):
        given["min_k"] = given.get("min_cell", AuditOptions.min_cell)
    subjects = for_each_sensitive(sensitive, given)
    path = check_output(output)
    with open_source(source, reading) as relation:
        search = GeneralisationSearch([Release(relation, each) for each in subjects], keep)
        levels, found = _write_passing(search, path, given)
        changes = search.changes(levels)
        varied = [each.information_kept for each in changes if each.values_before > 1]
        view = search.query(
            search.recodings(levels),
            _with_added(_named_source(source, reading, relation), relation),
        )
        return Protection(
            source=relation.description,
            output=fspath(output),
            rows=search.releases[0].rows.size,
            sensitive=tuple(each.sensitive for each in subjects),
            information_kept=sum(varied) / len(varied) if varied else 1.0,
            changes=changes,
            sql=_readable(view, relation.engine.dialect),
            audit=found,
            notes=relation.notes,
        )


def _write_passing(
    search: GeneralisationSearch, path: Destination, given: Mapping[str, Any]
) -> tuple[Levels, Audit]:
    """The file gets its name only once it has passed, read back and under an unused seed."""
    levels, names = search.run(), [each.options.sensitive for each in search.releases]
    with ExitStack() as stack:
        try:
            draft = stack.enter_context(whole_file(path))
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
        for attempt in range(1, limits.FRESH_AUDITS + 1):
            write_file(search.relation.engine, search.in_source_order(levels), draft)
            own, released = search.options_for(levels, search.options), {*search.recodings(levels)}
            settings: dict[str, Any] = {
                **{name: value for name, value in given.items() if name not in ("where", "ignore")},
                "quasi": own.quasi,
                "min_k": own.min_k,
                "categorical": own.mining["categorical"],
                "seed": (own.seed + 1009 * attempt) % 2**31,
            }
            progress_log.info("Auditing the written file")
            found = audit(draft, names, **settings)
            if found.status is Status.CLEAR:
                parts = tuple(replace(each, source=str(path)) for each in found.audits)
                return levels, replace(found, source=str(path), audits=parts)
            # A rule may be on a part of a column, and a formula has no rule.
            blamed = [rule.columns for rule in found.rules if {*rule.columns} <= released]
            blamed = blamed or [tuple(each.column for each in found.columns)]
            levels = search.coarsened_until_safe(search.step(levels, blamed))
        raise InputError(
            f"No release passed a fresh audit, so nothing was written. {found.verdict[0]}"
        )


def _readable(query: Sql, dialect: str) -> str:
    """One line for each branch of a CASE, unless the user's own text spans lines."""
    text = render(query, dialect, pretty=True)
    return text if "\n" in render(query, dialect) else re.sub(r"\n +THEN ", " THEN ", text)


def _with_added(source: Sql, relation: Relation) -> Sql:
    """The source with the columns of `--add`, which are released like its own."""
    added = [named(exp.Var(this=each.expression), each.name) for each in relation.derived]
    return (
        aliased(sql("SELECT *, :added FROM :source", added=added, source=source))
        if added
        else source
    )


def _named_source(source: Any, reading: SourceOptions, relation: Relation) -> Sql:
    """The source as its owner would name it in a view. A frame is `source`."""
    if query := reading.get("query"):
        return aliased(exp.Var(this=query.strip().rstrip(";") + "\n"), "source")
    is_file = isinstance(source, str | PathLike) and (
        Path(source).exists() or reading.get("connection") is None
    )
    if name := reading.get("table") or (isinstance(source, str) and not is_file and source):
        return table(*table_parts(name, relation.engine.dialect))
    if is_file and format_by_name(Path(source)) == "parquet":
        return parquet.scan(literal(relation.description), options="")
    return table(relation.description if is_file else "source")
