"""Every class rule that meets the thresholds."""

from subdisc_sql.search.lattice import Lattice
from subdisc_sql.search.referee import Referee
from subdisc_sql.search.shortlist import Found
from subdisc_sql.search.space import SearchSpace


def list_rules(space: SearchSpace, class_index: int) -> list[Found]:
    """Best quality first. `space.counter.conditions` spells an itemset out."""
    return Lattice(Referee(space, class_index)).best(0)
