"""A recipe: all that turns a table into its release. It can be saved for the next table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from subdisc_sql.columns import Column
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing.anonymity import measure_anonymity
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.people import People
from subdisc_sql.methods.auditing.release import Release, released_rows
from subdisc_sql.methods.protecting.blanking import GroupLimits
from subdisc_sql.methods.protecting.recoding import Form, Recoding
from subdisc_sql.model.units import NO_UNIT
from subdisc_sql.queries.build import Sql, aliased, column, finite_value, named, sql
from subdisc_sql.results.audit import Anonymity
from subdisc_sql.results.serialise import from_json, json_object, to_json
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.text_files import read_text
from subdisc_sql.text import joined_with_and

_FORMAT = "subdisc recipe 1"


@dataclass(frozen=True)
class Recipe:
    """The recoding of all `columns`, and the quasi-identifiers in the order in which to blank them.

    `options` are those of the run that found it.
    """

    sensitive: tuple[str, ...]
    options: Mapping[str, Any]
    columns: tuple[Recoding, ...]
    blanked: tuple[str, ...]

    @classmethod
    def read(cls, path: str) -> "Recipe":
        text = read_text(Path(path), "the recipe")
        try:
            document = json.loads(text)
            recipe = from_json(cls, document)
            is_valid = document["format"] == _FORMAT and all(map(_is_whole, recipe.columns))
        except (ValueError, TypeError, KeyError, AttributeError):
            is_valid = False
        if not is_valid:
            raise InputError(f"{path} is not a recipe as --save-recipe writes it.")
        return recipe

    def text(self) -> str:
        """JSON, in which a column has only the keys that its form uses."""

        def entry(recoding: Recoding) -> dict[str, Any]:
            plain = json_object(Recoding("", Form.UNCHANGED)) | {"form": None}
            return {key: x for key, x in json_object(recoding).items() if x != plain[key]}

        columns = list(map(entry, self.columns))
        document = {"format": _FORMAT, **to_json(self), "columns": columns}
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"

    def fitted_to(
        self, relation: Relation, ignored: Sequence[str], sensitive: str | Sequence[str]
    ) -> "Recipe":
        """The recipe for a table of the same columns, but for some that are `ignored`."""
        if {*([sensitive] if isinstance(sensitive, str) else sensitive)} != {*self.sensitive}:
            raise InputError(
                f"The recipe protects {joined_with_and(self.sensitive)}. Leave out --sensitive, or "
                "make a new recipe."
            )
        own = {each.column: each for each in self.columns}
        own |= {
            x.name: Recoding(x.name, Form.DROPPED) for x in relation.columns if x.name in ignored
        }
        if new := [each.name for each in relation.columns if each.name not in own]:
            raise InputError(
                f"The recipe does not say what to do with {joined_with_and(new)}. Leave that out "
                "with --ignore, or make a new recipe."
            )
        for name, recoding in own.items():
            if not (recoding.is_dropped or relation.has_column(name)):
                raise InputError(
                    f"The recipe releases {name!r}, which {relation.description} lacks."
                )
            if not (recoding.is_dropped or recoding.fits(relation.column(name))):
                raise InputError(
                    f"The recipe cannot recode {name!r}, which now holds "
                    f"{relation.column(name).kind} values."
                )
        return replace(self, columns=tuple(own[each.name] for each in relation.columns))


def _is_whole(recoding: Recoding) -> bool:
    if recoding.form is Form.BANDS:
        are_ascending = all(low < high for low, high in pairwise([-1e300, *recoding.cuts, 1e300]))
        return are_ascending and len(recoding.labels) == len(recoding.cuts) + 1
    return len(recoding.labels) == len(recoding.values)


@dataclass(frozen=True)
class Draft:
    """A recipe on a table. `releases` are that table, once for each sensitive column."""

    recipe: Recipe
    releases: Sequence[Release]

    @property
    def relation(self) -> Relation:
        return self.releases[0].relation

    @cached_property
    def recodings(self) -> dict[str, Recoding]:
        """Those of the columns that are released, and of the sensitive ones."""
        return {each.column: each for each in self.recipe.columns if not each.is_dropped}

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(x.released(self.relation.column(name)) for name, x in self.recodings.items())

    @property
    def blanked(self) -> list[str]:
        """A quasi-identifier that the recipe was not made with is blanked last."""
        options = self.releases[0].options
        order = dict.fromkeys([*self.recipe.blanked, *options.quasi])
        free = {*self.recodings} & {*options.quasi} - {*self.recipe.options.get("keep", ())}
        return [name for name in order if name in free]

    def query(self, source: Sql, extra: Mapping[str, Sql] | None = None) -> Sql:
        """The release, and any `extra` expressions on the source."""
        release, relation = self.releases[0], self.relation
        options, key = release.options, release.people.key
        values = {name: x.value(relation.column(name)) for name, x in self.recodings.items()}
        values |= extra or {}
        shown, person = list(values), relation.unused_name("subdisc_person")
        values |= {person: column(key.name)} if key and self.blanked else {}
        fields = [x if x == column(name) else named(x, name) for name, x in values.items()]
        template = "SELECT :fields FROM :source" + " WHERE :wanted" * ("where" in options.mining)
        query = sql(template, fields=fields, source=source, wanted=release.rows.condition)
        if not self.blanked:
            return query
        limits = GroupLimits(
            [name for name in options.quasi if name in self.recodings],
            options.min_k or 1,
            options.min_l or 0,
            [finite_value(relation.column(name)) for name in self.recipe.sensitive],
            column(person) if key else None,
        )
        blanked = limits.blanked(query, list(values), self.blanked)
        return only(blanked, shown) if key else blanked

    def materialised(self, extra: Mapping[str, Column] | None = None) -> Relation:
        """The release in a scratch table, with some columns of the source under new names."""
        engine, extra = self.relation.engine, extra or {}
        query = self.query(self.relation.source, {x: column(y.name) for x, y in extra.items()})
        columns = (*self.columns, *(replace(each, name=name) for name, each in extra.items()))
        return Relation(
            engine,
            engine.materialise(query),
            columns,
            self.relation.description,
            engine.row_id(columns),
        )

    def options_of(self, release: Release) -> AuditOptions:
        """The options for auditing the release, which has only the wanted rows and columns.

        Without the person's key a reader sees independent rows, and so does the audit.
        """
        options, key, own = release.options, release.people.key, self.recodings
        mining = {name: x for name, x in options.mining.items() if name not in ("where", "ignore")}
        mining["categorical"] = tuple(name for name in mining.get("categorical", ()) if name in own)
        unit = key.name if key and key.name in own else NO_UNIT
        options = replace(options, mining=mining, unit=unit)
        if quasi := tuple(name for name in options.quasi if name in own):
            return replace(options, quasi=quasi)
        return replace(options, quasi=(), min_k=None, min_l=None, max_t=None)

    def anonymity(self) -> list[tuple[Anonymity, AuditOptions]]:
        """The groups for each sensitive column. They count people, though the key is dropped."""
        key, found = self.releases[0].people.key, []
        if not self.options_of(self.releases[0]).quasi:
            return []
        extra = {self.relation.unused_name("subdisc_key"): key} if key else {}
        with self.relation.engine.scratch_scope():
            relation = self.materialised(extra)
            for options in map(self.options_of, self.releases):
                people = People(released_rows(relation, options), key and relation.columns[-1])
                found.append((measure_anonymity(people, options), options))
        return found


def only(query: Sql, names: Sequence[str]) -> Sql:
    return sql("SELECT :fields FROM :rows", fields=list(map(column, names)), rows=aliased(query))
