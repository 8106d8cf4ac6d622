"""What a run found, in sentences."""

from subdisc_sql.rules.columns import Kind
from subdisc_sql.rules.conditions import Condition, Operator
from subdisc_sql.rules.rule import Rule
from subdisc_sql.rules.rule_set import Combine, RuleSet
from subdisc_sql.rules.run import Run

from .figures import counted, number, percent, times

# The thresholds that can empty a result, in the order in which to loosen them.
_THRESHOLDS = ("min_confidence", "min_support", "min_size")


def outcome(rule_set: RuleSet, label: str) -> str:
    if label in ("true", "false"):
        return f"{rule_set.target} is {label}"
    return Condition(rule_set.target, Kind.TEXT, Operator.EQUALS, label).text


def headline(run: Run) -> str:
    rule_set = run.rule_set
    scope = f"for {rule_set.target} in {counted(rule_set.rows, 'row')} ({run.method})"
    if not rule_set.rules:
        return f"Found no rules {scope}."
    found = counted(len(rule_set.rules), "rule")
    if rule_set.combine is Combine.FIRST:
        return f"Found a decision list of {found} {scope}."
    first = rules_by_class(rule_set)[0][1][0]
    return f"Found {found} {scope}. {_finding(first, rule_set)}"


def rules_by_class(rule_set: RuleSet) -> list[tuple[str | None, list[Rule]]]:
    """The classes that have rules, rarest first. A numeric target has the one class None."""
    labels = [each.label for each in sorted(rule_set.classes, key=lambda each: each.count)]
    groups: dict[str | None, list[Rule]] = {label: [] for label in labels}
    for rule in rule_set.rules:
        groups.setdefault(rule.target_class, []).append(rule)
    return [(label, rules) for label, rules in groups.items() if rules]


def _finding(rule: Rule, rule_set: RuleSet) -> str:
    where = f"In the {counted(rule.size, 'row')} of rule {rule.rank}"
    if rule.target_class is None:
        mean = rule.extras.get("weighted_mean", rule.mean)
        return f"{where}, the mean is {number(mean)}, against {number(rule_set.mean or 0)} overall."
    rate = rule.extras.get("weighted_confidence", rule.confidence)
    base = rule_set.classes[rule_set.labels.index(rule.target_class)].share
    if not (rate and base):
        return ""
    return (
        f"{where}, {outcome(rule_set, rule.target_class)} {percent(rate)} of the time: "
        f"{times(rate / base)} the base rate."
    )


def what_to_try(run: Run) -> str:
    """Why a run may have found nothing, and the flags that widen the search."""
    options = run.options
    if run.timed_out:
        return "The time limit ran out first. Raise --time-limit, or lower --depth."
    strict = [f"--{name.replace('_', '-')}" for name in _THRESHOLDS if options.get(name)]
    ideas = [f"a lower {' or '.join(strict)}"] if strict else []
    ideas.append(f"--depth {options['depth'] + 1} for longer rules")
    if not options["raw"]:
        ideas.append("--method top-k --raw for the best candidates, significant or not")
    reason = "met the thresholds" if strict or options["raw"] else "stands out from chance"
    return f"No segment {reason}. Try {'; or '.join(ideas)}."


def legend(rule_set: RuleSet) -> str:
    """What the columns of the rule table mean."""
    if rule_set.combine is Combine.FIRST:
        return (
            "Read from the top: the first rule that matches a row decides. Decides: the rows "
            "that reach the rule and match it. Chance: the probability that it gives its class. "
            "Rows, Rate and Lift count every row that matches the rule, wherever it stands."
        )
    if rule_set.is_numeric:
        meanings = ["Vs all: the mean of the rule's rows less the overall mean."]
    else:
        meanings = [
            "Rate: the share of the rule's rows that are in the class.",
            "Lift: the rate over the base rate.",
        ]
    meanings.append("New: rows that no earlier rule covers.")
    if any(rule.p_adjusted is not None for rule in rule_set.rules):
        meanings.append(
            "Adj. p: how often luck alone gives so strong a rule, allowing for all the rules tried."
        )
    if rule_set.terms:
        meanings.append(
            "A row counts for a term such as 'high' if it belongs to it by more than half; "
            "'by degree' counts every row in part."
        )
    return " ".join(meanings)
