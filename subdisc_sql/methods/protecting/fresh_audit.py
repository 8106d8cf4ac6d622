"""Writing a draft and auditing the file, until one passes.

`audit` is the command of that name, so the file is judged just as its reader would judge it.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from subdisc_sql.methods.auditing.anonymity import failed_gates
from subdisc_sql.methods.auditing.options import AUDITING, PASSED_ON
from subdisc_sql.methods.prediction.outputs import holds_text, write_file
from subdisc_sql.methods.protecting import limits
from subdisc_sql.methods.protecting.recipe import Draft
from subdisc_sql.methods.protecting.search import GeneralisationSearch, Levels
from subdisc_sql.model.units import NO_UNIT
from subdisc_sql.progress import progress_log
from subdisc_sql.results.audit import POSITION, Findings, Status
from subdisc_sql.text import spreadsheet_text

_Audit = TypeVar("_Audit", bound=Findings)


def search_until_clear(
    search: GeneralisationSearch, path: Path, audit: Callable[..., _Audit]
) -> tuple[Draft, _Audit]:
    """The first draft whose file is clear or, after too many, the last. It is at `path`."""
    levels, failures = search.run(), 0
    while True:
        search.check_something_is_left(levels)
        draft = search.draft(levels)
        found = write_and_audit(draft, path, audit)
        if found.status is Status.CLEAR or failures + 1 == limits.FRESH_AUDITS:
            return draft, found
        # The search did not see this leak, so it cannot tell how far to go: ever further.
        levels = search.coarsened_until_safe(_coarser(search, levels, found, steps=2**failures))
        failures += 1


def _coarser(search: GeneralisationSearch, levels: Levels, found: Findings, steps: int) -> Levels:
    released = search.draft(levels).recodings
    # A rule may be on a part of a column, and a formula has no rule.
    blamed = [each.columns for each in found.rules if {*each.columns} <= {*released}]
    blamed = blamed or [tuple(each.column for each in found.columns)]
    for _ in range(steps):
        left = ([x for x in names if x in search.draft(levels).recodings] for names in blamed)
        levels = search.step(levels, [names for names in left if names])
    return levels


def write_and_audit(draft: Draft, path: Path, audit: Callable[..., _Audit]) -> _Audit:
    """Audit the file as a reader gets it. One whose order tells something by chance is redrawn."""
    relation, options = draft.relation, draft.options_of(draft.releases[0])
    # A text file guards a name that a spreadsheet would run.
    written: Callable[[str], str] = spreadsheet_text if holds_text(path) else str
    settings: dict[str, Any] = {
        **{name: getattr(options, name) for name in AUDITING if name not in PASSED_ON},
        **options.mining,
        "quasi": list(map(written, options.quasi)),
        "categorical": list(map(written, options.mining["categorical"])),
        # Unless a unit was named, the audit looks for one as a plain audit would.
        "unit": written(options.unit or NO_UNIT) if "unit" in draft.recipe.options else None,
    }
    secrets = list(map(written, draft.recipe.sensitive))

    def is_due_to_order(found: Findings) -> bool:
        """A column near the limit may also pass it by chance, in a pair with the rows' order."""
        if any(each.order_leaks for each in found.audits or [found]):
            return True
        if found.status is Status.CLEAR or found.order_leaks is None:
            return False
        unordered = settings | {"ignore": [*(settings.get("ignore") or ()), POSITION]}
        return audit(path, secrets, **unordered).status is Status.CLEAR

    for _ in range(limits.FRESH_AUDITS):
        write_file(relation.engine, draft.query(relation.source), path, is_release=True)
        progress_log.info("Auditing the written file")
        found = audit(path, secrets, **settings)
        if not is_due_to_order(found):
            break
    if draft.releases[0].people.key is None:
        return found
    # The file may lack the person's key, and its groups must still count people.
    groups = draft.anonymity()
    failed = tuple(gate for each in groups for gate in failed_gates(*each))
    found = replace(found, anonymity=groups[0][0] if groups else None)
    return replace(found, leak=True, status=Status.LEAK, failed_gates=failed) if failed else found
