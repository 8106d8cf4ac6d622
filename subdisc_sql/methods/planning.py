"""About how often each question reads a table. The figures are those of counted runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from subdisc_sql.model.methods import FIT
from subdisc_sql.results.plan import PlannedStep, PlannedTable
from subdisc_sql.sources.outline import Outline


class Step(NamedTuple):
    """How often a step scans the table itself, and how often scratch tables that are made of it."""

    title: str
    of_table: int
    of_scratch: int = 0


_TARGET = Step("Count the target", 2)
_UNIT = Step("Look for rows that share a unit", 3, 2)
_PROFILE = Step("Profile the columns", 3)
_FIGURES = Step("Test the rules and count their figures", 3)
_RECOUNT = Step("Count and test the rules", 5)
_FIT = Step("Code the rows or a sample, and fit", 3, 25)
# The other methods search rule by rule.
_SEARCHES = {"apriori-sd": 50, **dict.fromkeys(("arni", "farni", "fid3", "fprism"), 25)}
_OTHER_SEARCH = 100
JOINED = (Step("Join it, and screen and count its aggregates", 10, 10),)
TESTED = (_TARGET, _RECOUNT)
_OF_QUESTIONS: Mapping[str, Sequence[Step]] = {
    "describe": (_TARGET, _PROFILE),
    "measure": (_TARGET, _UNIT, _RECOUNT),
    "check": (_TARGET, _UNIT, _RECOUNT),
    "compare": (
        Step("Count the metric", 7),
        _UNIT,
        _PROFILE,
        Step("Search for segments, and test them", 5, 25),
    ),
}
_OF_EACH_SECRET = {
    "audit": Step("Attack a sensitive column", 45, 300),
    "protect": Step("Coarsen the columns, and audit each draft", 130, 2000),
}


def steps_of(question: str, methods: Sequence[str], folds: int, secrets: int) -> Sequence[Step]:
    """The steps of a question, which learns by some `methods`, on so many `folds` if any."""
    if step := _OF_EACH_SECRET.get(question):
        return [step] * secrets
    if question in _OF_QUESTIONS:
        return _OF_QUESTIONS[question]
    learning = [each for method in methods for each in (_PROFILE, _search(method), _FIGURES)]
    if not folds:
        return [_TARGET, _UNIT, *learning]
    scans = folds * sum(each.of_table + each.of_scratch for each in learning)
    return [_TARGET, _UNIT, Step("Copy the rows into folds, then learn and test", 1, scans)]


def planned(outline: Outline, role: str, steps: Sequence[Step]) -> PlannedTable:
    own = tuple(_on(outline, steps))
    return PlannedTable(
        outline.name, role, *outline.size, outline.columns, sum(x.scans for x in own), own
    )


def _search(method: str) -> Step:
    if method == FIT:
        return _FIT
    return Step("Encode the rows, and search", 1, _SEARCHES.get(method, _OTHER_SEARCH))


def _on(outline: Outline, steps: Sequence[Step]) -> Iterator[PlannedStep]:
    if outline.is_copied:
        yield PlannedStep("Make a working copy, on which all is counted", 1)
        return
    if outline.may_vary:
        yield PlannedStep("Check that it gives the same rows each time", 2)
    for title, of_table, of_scratch in steps:
        yield PlannedStep(title, of_table + (0 if outline.has_scratch_tables else of_scratch))
