"""How easy a rule set is to read."""

from dataclasses import asdict, dataclass
from statistics import fmean

from subdisc_sql.model.conditions import clauses
from subdisc_sql.results.rule_set import RuleSet


@dataclass(frozen=True)
class Interpretability:
    """The number of rules, their total and average length, and Nauck's index with its factors.

    `comp` is None where no rule has a condition. The other factors and the index are None where
    no rule has a fuzzy term, and `cov` and the index also for ready-made memberships, whose
    shapes are unknown.
    """

    nor: int
    trl: int
    arl: float
    comp: float | None = None
    part: float | None = None
    cov: float | None = None
    nauck: float | None = None

    def to_dict(self) -> dict[str, float | None]:
        return asdict(self)


def interpretability(rule_set: RuleSet) -> Interpretability:
    """A range counts as one condition, and the default rule not at all."""
    rules = rule_set.rules
    length = sum(len(clauses(rule.conditions)) for rule in rules)
    if not length:
        return Interpretability(len(rules), 0, 0.0)
    # With fewer conditions than classes the ratio would pass 1, the index's best value.
    comp = min(1.0, len(rule_set.default_votes) / length)
    used = {each.column for rule in rules for each in rule.conditions if each.term}
    if not used:
        return Interpretability(len(rules), length, length / len(rules), comp)
    partitions = [[each for each in rule_set.terms if each.column == name] for name in sorted(used)]
    part = fmean(1 / max(len(terms) - 1, 1) for terms in partitions)
    if any(each.term and each.term.degree_column for terms in partitions for each in terms):
        return Interpretability(len(rules), length, length / len(rules), comp, part)
    # Triangles that reach their neighbours' peaks cover every value to exactly 1.
    cov = 1.0
    return Interpretability(
        len(rules), length, length / len(rules), comp, part, cov, comp * part * cov
    )
