"""The two arms of an experiment, read from `--treatment` and `--control`."""

from itertools import permutations

from sqlglot import exp

from subdisc_sql.columns import Kind, value_text
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, column, literal, sql
from subdisc_sql.targets.base import Operand, Source
from subdisc_sql.text import and_more, counted

# Of two labels, such a one marks the outcome of interest or the treated arm. Each has its opposite.
AFFIRMATIVES = {"true": "false", "yes": "no", "y": "n", "t": "f", "1": "0"}
# With more values than this, a column is a measurement or a key that the condition cuts in two.
_MOST_DOSES = 12
_MOST_LISTED = 1000


def read_arms(source: Source, treatment: str) -> Sql:
    """Keep the source to the rows of the two arms, and give 1 for the treated and 0 for control."""
    arm = source.operand(treatment, "--treatment")
    if (control := source.options.control) is None:
        source.require(arm.is_present)
        is_treated = as_condition(source, arm, "--treatment", "treated rows")
        _refuse_several_controls(source, arm, is_treated)
    else:
        is_treated = as_condition(source, arm, "--treatment", "treated rows")
        other = source.operand(control, "--control")
        _keep_two_arms(source, is_treated, as_condition(source, other, "--control", "control rows"))
    return sql("CAST(CASE WHEN :test THEN 1 ELSE 0 END AS DOUBLE)", test=is_treated)


def as_condition(source: Source, arm: Operand, flag: str, noun: str) -> Sql:
    """The operand as a condition: as it is, or a column of yes and no, or of 1 and 0."""
    kind = arm.column.kind
    if kind is Kind.BOOLEAN:
        return arm.value
    values = source.values(arm, 2) or ()
    if kind.is_number and values and set(values) <= {0, 1}:
        return sql(":x = 1", x=arm.value)
    for first, second in permutations(values if kind is Kind.TEXT else (), 2):
        if AFFIRMATIVES.get(str(first).casefold()) == str(second).casefold():
            return sql(":x = :label", x=arm.value, label=literal(first))
    value = "2" if kind.is_number else "'B'"
    raise InputError(
        f'{flag} takes the condition that {noun} meet, such as "{arm.column.name} = {value}".'
    )


def _refuse_several_controls(source: Source, arm: Operand, is_treated: Sql) -> None:
    """Another treatment that is pooled into the control gives a false effect."""
    names = {each.name for each in arm.value.find_all(exp.Column)}
    if not arm.is_expression or len(names) != 1 or arm.value.find(exp.Select):
        return
    held = source.operand(column(*names), "--treatment")
    untreated = sql("CASE WHEN NOT :test THEN :x END", test=is_treated, x=held.value)
    arms, treated = source.aggregates(
        sql("count(DISTINCT :x)", x=untreated), sql("count(CASE WHEN :x THEN 1 END)", x=is_treated)
    )
    names_labels = held.column.kind is Kind.TEXT and _lists_values(arm.value)
    if arms < 2 or not treated or (arms > _MOST_DOSES and not names_labels):
        return
    labels = source.values(Operand(untreated, held.column, True, held.is_present), _MOST_LISTED)
    [name], shown = names, [repr(value_text(each)) for each in labels or ()]
    listed = f": {and_more(shown[:_MOST_DOSES], _MOST_DOSES, arms)}" if shown else ""
    example = sql(":x = :first", x=column(name), first=literal(labels[0] if labels else "A"))
    raise InputError(
        f"The rows that are not treated hold {arms:,} values of {name!r}{listed}. Say which are "
        f"the control arm with --control, a condition such as {example.sql()}. "
        "A condition that they all meet pools them."
    )


def _lists_values(test: Sql) -> bool:
    test = test.unnest()
    return isinstance(test, exp.EQ | exp.In) and isinstance(test.this, exp.Column)


def _keep_two_arms(source: Source, is_treated: Sql, is_control: Sql) -> None:
    rows = "sum(CASE WHEN :test THEN :n ELSE 0 END)"
    tests = is_treated, is_control, sql(":t AND :c", t=is_treated, c=is_control), exp.true()
    treated, control, both, every = (
        int(each) for each in source.aggregates(*(sql(rows, test=x, n=source.count) for x in tests))
    )
    if both:
        raise InputError(
            f"--treatment and --control share {counted(both, 'row')}. A row is in one arm only."
        )
    if not control:
        raise InputError(f"No row meets --control {source.options.control!r}.")
    source.narrow(sql(":t OR :c", t=is_treated, c=is_control))
    if others := every - treated - control:
        source.note(Message(f"Left out, as in neither arm: {counted(others, 'row')}."))
