"""One pass of the exact search over the lattice."""

from collections.abc import Sequence
from dataclasses import dataclass

from subdisc_sql.arrays import Ints
from subdisc_sql.search.nodes import Indices, Nodes
from subdisc_sql.search.referee import Referee
from subdisc_sql.search.shortlist import Shortlist


@dataclass(frozen=True)
class Pass:
    """What the search's shortcuts may read. `ids` gives the space's item for the lattice's."""

    referee: Referee
    shortlist: Shortlist
    levels: Sequence[Nodes]
    ids: Ints

    def itemsets(self, nodes: Nodes, chosen: Ints | Indices) -> Ints:
        return self.ids[nodes.items[chosen]]
