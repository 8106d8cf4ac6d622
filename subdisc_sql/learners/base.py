"""What a method's module must define."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from subdisc_sql.search.task import Draft, Task


@dataclass(frozen=True)
class Learner:
    """A method, with the option values that it starts from and that `--preset paper` sets.

    `tuned` are further defaults that go with the filters, and that `--raw` leaves out.
    """

    learn: Callable[[Task], Draft]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    paper: Mapping[str, Any] = field(default_factory=dict)
    tuned: Mapping[str, Any] = field(default_factory=dict)
    takes_numeric_target: bool = False
