"""`protect`: write the least coarsened release that passes the audit."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from sqlglot import exp

from subdisc_sql.commands.audit import Audit, audit, audit_releases
from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import ProtectKeywords
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing.identifiers import direct_identifiers
from subdisc_sql.methods.auditing.options import (
    AUDITING,
    PROTECTING,
    AuditOptions,
    for_each_sensitive,
)
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.methods.prediction.outputs import check_output, write_file
from subdisc_sql.methods.protecting.fresh_audit import search_until_clear, write_and_audit
from subdisc_sql.methods.protecting.hierarchy_files import HierarchyFile
from subdisc_sql.methods.protecting.loss import BeforeAndAfter
from subdisc_sql.methods.protecting.recipe import Draft, Recipe, only
from subdisc_sql.methods.protecting.search import GeneralisationSearch, offered_columns
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, aliased, literal, named, sql, table
from subdisc_sql.report.protection import ProtectionView
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.audit import IdentifierKind, Status
from subdisc_sql.results.protection import ProtectionResult
from subdisc_sql.results.serialise import json_object, to_json
from subdisc_sql.sources.databases import table_parts
from subdisc_sql.sources.object_stores import Destination, destination, whole_file
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import READING_ALONE, SourceOptions, split_options
from subdisc_sql.sources.readers import parquet
from subdisc_sql.sources.readers.files import format_by_name
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import joined_with_and

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Protection", "protect"]


class Protection(ProtectionResult, Viewable):
    """A written release, with its `changes`, its `audit`, and the `sql` that selects it."""

    audit: Audit
    audit_before: Audit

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


@plannable
@takes(PROTECTING, READING_ALONE)
@guarding_inputs()
def protect(
    source: Any,
    sensitive: str | Sequence[str],
    output: str | PathLike[str],
    **options: Unpack[ProtectKeywords],
) -> Protection:
    """Write `source` to the file `output`, coarsened until an audit of `sensitive` is clear.

    Identifiers are dropped, numbers and dates put into bands, neighbouring categories merged, cells
    blanked and the rows shuffled. A column is dropped if nothing less will do. If the aim cannot be
    met, it raises `InputError` and writes nothing. With a `recipe`, `sensitive` may be empty. The
    options are the flags of `subdisc protect`.
    """
    reading, given = split_options(options, READING_ALONE)
    given = {x: y for x, y in checked(PROTECTING, given, "protect option").items() if y != ()}
    files = dict(map(_hierarchy_file, given.pop("hierarchy", ())))
    recipe = Recipe.read(given.pop("recipe")) if "recipe" in given else None
    recipe_path = destination(given.pop("save_recipe")) if "save_recipe" in given else None
    if recipe:
        if files or "keep" in given:
            raise InputError(
                "A --recipe says what becomes of each column: leave out --hierarchy and --keep."
            )
        sensitive, given = sensitive or recipe.sensitive, {**recipe.options, **given}
    if given.get("quasi") and not given.get("min_k"):
        given["min_k"] = given.get("min_cell", AuditOptions.min_cell)
    path = check_output(output)
    if path == recipe_path:
        raise InputError("--output and --save-recipe need a file each.")
    with open_source(source, reading) as relation, ExitStack() as files_written:
        if recipe:
            recipe = recipe.fitted_to(relation, given.get("ignore", ()), sensitive)
            given["ignore"] = [
                each for each in given.get("ignore", ()) if relation.has_column(each)
            ]
        of_audit = {name: x for name, x in given.items() if name in AUDITING}
        releases = [Release(relation, x) for x in for_each_sensitive(sensitive, of_audit)]
        identifiers = _identifiers(releases[0], given.get("keep", ()))
        written = _draft_of(path, files_written)
        saved = recipe_path and _draft_of(recipe_path, files_written)
        if recipe:
            draft = Draft(replace(recipe, options=given), releases)
            found = write_and_audit(draft, written, audit)
        else:
            search = GeneralisationSearch(releases, given, identifiers, files)
            draft, found = search_until_clear(search, written, audit)
        _check_clear(found, is_of_recipe=recipe is not None)
        view = draft.query(_with_added(_named_source(source, reading, relation), relation))
        if given.get("drop_sensitive"):
            names = [each for each in draft.recodings if each not in draft.recipe.sensitive]
            view, public = only(view, names), only(draft.query(relation.source), names)
            write_file(relation.engine, public, written, is_release=True)
        if saved:
            saved.write_text(draft.recipe.text(), "utf-8")
        view.set("order", exp.Order(expressions=[exp.Rand()]))
        text = _readable(view, relation.engine.dialect)
        return _protection(draft, identifiers, _named(found, str(path)), fspath(output), text)


def _hierarchy_file(text: str) -> tuple[str, HierarchyFile]:
    name, _, path = (each.strip() for each in text.partition("="))
    if not (name and path):
        raise InputError(f"--hierarchy takes COL=FILE, not {text!r}.")
    return name, HierarchyFile.read(path)


def _identifiers(release: Release, keep: Collection[str]) -> dict[str, IdentifierKind]:
    """The direct identifiers that are not to be kept. The key of `--unit` is one."""
    key = release.people.key
    found = {key.name: IdentifierKind.KEY} if key else {}
    found |= {each.column: each.kind for each in direct_identifiers(release.survey)}
    return {x: found[x] for x in offered_columns(release) if x in found and x not in keep}


def _draft_of(path: Destination, stack: ExitStack) -> Path:
    """A file that gets its name only if all goes well."""
    try:
        return stack.enter_context(whole_file(path))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _check_clear(found: Audit, is_of_recipe: bool) -> None:
    if found.status is Status.CLEAR:
        return
    if is_of_recipe:
        raise InputError(
            f"The recipe does not protect these rows, so nothing was written. {_obstacle(found)} "
            "Run protect without --recipe, to find a new one."
        )
    raise InputError(
        f"No release passed a fresh audit, so nothing was written. {_obstacle(found)} Leave that "
        "out with --ignore, or accept more risk with --max-advantage and --max-lift."
    )


def _obstacle(found: Audit) -> str:
    worst = [each.column for each in found.columns[:3] if each.importance > 0]
    blame = [f"Most is given away by {joined_with_and(worst)}."] * bool(worst)
    causes: Sequence[str] = found.failed_gates or [*found.doubts[:1], *blame]
    return " ".join([found.verdict[0], *causes])


def _named(found: Audit, source: str) -> Audit:
    parts = tuple(replace(each, source=source) for each in found.audits)
    return replace(found, source=source, audits=parts)


def _protection(
    draft: Draft, identifiers: Mapping[str, IdentifierKind], found: Audit, output: str, view: str
) -> Protection:
    release, holds_sensitive = draft.releases[0], not draft.recipe.options.get("drop_sensitive")
    progress_log.info("Measuring what was lost")
    with draft.relation.engine.scratch_scope():
        both = BeforeAndAfter.of(draft, offered_columns(release))
        changes = both.changes(identifiers)
        distributions = tuple(both.distributions(changes))
        associations, explained = both.relationships(identifiers, holds_sensitive)
    varied = [x.information_kept for x in changes if x.values_before > 1 and not x.identifier]
    progress_log.info("Auditing the source, for comparison")
    return Protection(
        source=draft.relation.description,
        output=output,
        rows=release.rows.size,
        sensitive=draft.recipe.sensitive,
        holds_sensitive=holds_sensitive,
        information_kept=sum(varied) / len(varied) if varied else 1.0,
        changes=changes,
        distributions=distributions,
        associations=tuple(associations),
        explained=tuple(explained),
        sql=view,
        audit=found,
        audit_before=audit_releases(draft.releases),
        notes=draft.relation.notes,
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
