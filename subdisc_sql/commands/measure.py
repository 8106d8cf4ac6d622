"""`measure`: the figures of the user's own rules."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from subdisc_sql.columns import Kind
from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import MeasureKeywords
from subdisc_sql.commands.result import Result
from subdisc_sql.counting.features.related_columns import with_related_features
from subdisc_sql.counting.patterns import Moments
from subdisc_sql.errors import InputError, StoreError
from subdisc_sql.inference.segments import Counted, infer
from subdisc_sql.inference.units import recording_unit, with_unit
from subdisc_sql.methods.figures.summary import count_rules
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.methods.mining import mine_population
from subdisc_sql.methods.search.task import Candidate, Draft, Task
from subdisc_sql.model.conditions import Condition, Conjunction, columns_read
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import MEASURING
from subdisc_sql.queries.build import column
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import (
    READING,
    split_options,
)
from subdisc_sql.sources.rule_text import RuleReader
from subdisc_sql.sources.targets import select_population
from subdisc_sql.sources.text_files import read_text
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.runs import list_runs, load_run

MAX_MEASURED = 500


@plannable
@takes(MEASURING, READING)
def measure(
    source: Any,
    rule: str | Sequence[str] | None = None,
    *,
    rules: str | PathLike[str] | Sequence[str] | None = None,
    name: str | None = None,
    store: Store = DEFAULT_STORE,
    **options: Unpack[MeasureKeywords],
) -> Result:
    """Give your own rules the figures that mined ones get, ranked in the order given.

    `rule` is one rule or several, each in SQL or as rules are printed. `rules` is a file with
    one on each line, or a list. `store` is read only to complete a shortened set or a fuzzy term.
    Nothing is stored until `Result.save`.
    """
    texts = _rule_texts(rule, rules)
    reading, given = split_options(options)
    resolved = resolve_options(checked(MEASURING, given))
    if "direction" not in resolved.given:
        resolved = replace(resolved, direction="both")
    with open_source(source, reading, outcome=resolved.target) as relation:
        reader = RuleReader(
            relation.with_mentioned(*texts), "--rule", partial(_stored_condition, store)
        )
        conjunctions = [reader.rule(text) for text in texts]
        names = columns_read(each for conditions in conjunctions for each in conditions)
        population = with_unit(select_population(reader.relation, resolved), resolved, tested=names)
        used = (each for each in reader.relation.columns if each.name in names)
        # The other columns matter only to a target that is adjusted for them.
        if population.target.nuisances:
            population = with_related_features(population, resolved)
        others = population.features if population.target.nuisances else ()
        features = dict.fromkeys([*others, *(each for each in used if each.kind is not Kind.OTHER)])
        population = replace(population, features=tuple(features))
        learn = partial(_as_given, conjunctions)
        run = mine_population(
            population, replace(resolved, keep=tuple(names), derive=bool(others)), learn=learn
        )
        run = recording_unit(run, population)
    empty = [
        Message(f"No row meets rule {each.rank}, {each.brief}.")
        for each in run.rule_set.rules
        if not each.size
    ]
    return Result(
        replace(
            run,
            kind="measure",
            method="measure",
            options={**run.options, "method": "measure", "keep": list(resolved.keep)},
            skipped=(),
            notes=(*run.notes, *reader.notes, *empty),
            name=name,
        )
    )


def _rule_texts(
    rule: str | Sequence[str] | None, rules: str | PathLike[str] | Sequence[str] | None
) -> list[str]:
    texts = [rule] if isinstance(rule, str) else list(rule or ())
    if isinstance(rules, str | PathLike):
        lines = read_text(Path(rules), "--rules").splitlines()
        rules = [line for line in map(str.strip, lines) if line[:2].strip() not in ("", "#", "--")]
    texts += rules or ()
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError('Give a rule with --rule "age > 30", or a file of them with --rules.')
    if len(texts) > MAX_MEASURED:
        raise InputError(f"There are {len(texts):,} rules to measure; the limit is {MAX_MEASURED}.")
    return texts


def _stored_condition(store: Store, text: str) -> Condition | None:
    """The condition that was last printed as this text."""
    with suppress(InputError, StoreError):
        for stored in list_runs(store):
            for rule in load_run(store, stored.run_id).segments if stored.n_rules else ():
                if found := next((each for each in rule.conditions if each.brief == text), None):
                    return found
    return None


def _as_given(rules: Sequence[Conjunction], task: Task) -> Draft:
    """Point each rule to the class that it leans to most, with its quality for that class."""
    population = task.population
    own = count_rules(population, rules, [0] * len(rules), None, False, explain=False).own
    moments, fields = Moments(population, rules), [*map(column, population.score_fields)]
    scores = moments.sums([*map(moments.test, rules)], fields).sum(axis=1)
    choices = []
    for index in task.classes:
        qualities = population.qualities(task.options, own, scores, index)
        classes = np.full(len(rules), index)
        log_p = np.fmin(
            infer(population, rules, classes, Counted(own, population.everything)).log_p, 0
        )
        choices.append(zip(log_p.round(9), -qualities, [index] * len(rules), strict=True))
    best = (min(each, key=lambda choice: choice[:2]) for each in zip(*choices, strict=True))
    # Nothing was searched, but each rule was tried for each class. Two are one test's two sides.
    correction = math.log(len(rules) * (len(task.classes) if len(task.classes) > 2 else 1))
    drafts: list[Candidate[Condition, None]] = [
        Candidate(conditions, index, 0.0 - float(loss), correction=correction)
        for conditions, (_, loss, index) in zip(rules, best, strict=True)
    ]
    return Draft(drafts, exact=True, is_two_sided=True)
