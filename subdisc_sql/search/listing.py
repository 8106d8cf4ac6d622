"""Every class rule that meets the thresholds."""

from subdisc_sql.search.lattice import Lattice
from subdisc_sql.search.referee import Referee
from subdisc_sql.search.shortlist import Found
from subdisc_sql.search.space import SearchSpace
from subdisc_sql.search.task import Task


def list_rules(task: Task, space: SearchSpace, class_index: int) -> list[Found]:
    """Best quality first. `space.counter.conditions` spells an itemset out."""
    return Lattice(Referee(space, class_index)).best(0)
