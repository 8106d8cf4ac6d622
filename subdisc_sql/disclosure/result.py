"""A finished audit."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

from subdisc_sql.disclosure.findings import (
    Anonymity,
    ClassRisk,
    ColumnRisk,
    Identifier,
    Inference,
    Memberships,
    Model,
    ShownRule,
    Suggestion,
)
from subdisc_sql.rules.columns import Skipped

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Audit:
    """What a release gives away about its sensitive column. It holds no source rows.

    `verdict` is a few plain sentences, the headline first. `strongest` is the best way of
    guessing that was tried. `rules` are those that give a class away; `withheld_rules` counts
    the others that did so on fewer than `min_cell` rows. `columns` run from the worst.
    """

    leak: bool
    verdict: tuple[str, ...]
    source: str
    sensitive: str
    rows: int
    strongest: Inference
    classes: tuple[ClassRisk, ...]
    rules: tuple[ShownRule, ...]
    withheld_rules: int
    columns: tuple[ColumnRisk, ...]
    models: tuple[Model, ...]
    memberships: tuple[Memberships, ...]
    skipped: tuple[Skipped, ...]
    identifiers: tuple[Identifier, ...]
    anonymity: Anonymity | None
    suggestion: Suggestion | None
    exposed_rows: int | None
    options: Mapping[str, Any]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The object that `subdisc audit --format json` prints."""
        plain: dict[str, Any] = json.loads(json.dumps(asdict(self)))
        return plain

    def to_pandas(self) -> "pd.DataFrame":
        """The grid: one row per model."""
        import pandas as pd

        names = [field.name for field in fields(Model)]
        return pd.DataFrame(self.to_dict()["models"], columns=names)

    def __str__(self) -> str:
        return "\n".join(self.verdict)
