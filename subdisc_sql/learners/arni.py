"""A reconstruction of ARNI: FArni's procedure with crisp, binary cuts."""

from subdisc_sql.features.partitions import crisp_partitions
from subdisc_sql.learners.base import Learner
from subdisc_sql.learners.farni import impurity_rules
from subdisc_sql.learners.fuzzy_induction import Induction
from subdisc_sql.search.task import Draft, Task


def learn(task: Task) -> Draft:
    return impurity_rules(Induction(task, crisp_partitions(task.profile)))


LEARNER = Learner(learn, defaults={"top": 0, "depth": 6})
