"""Small tables through the code that large ones take, so that brute force can check it."""

import math

from subdisc_sql.counting import costs, encoding, recipe, sides
from subdisc_sql.features import categories
from subdisc_sql.search import first_level, glimpses, pools, shadows

_SETTINGS = [
    (categories, "_SMALL_TABLE", 0),
    (encoding, "_LARGE_TABLE", 0),
    (encoding, "_LARGE_CLASS", 50),
    (encoding, "_LISTED_BITS", 0),
    (recipe, "_WORTH_A_CODE", 2),
    (costs, "_PLAN_A_STATEMENT", 1e-9),
    (sides, "_WORTH_TWO_STATEMENTS", 0),
    (first_level, "_HOPEFUL_ROWS", 0),
    (first_level, "_MOST_ITEMS_KEPT", 1),
    (shadows, "_WORTH_SECONDS", 0),
    (pools, "_WORTH_SECONDS", 0),
    (pools, "_WORTH_SHARE", math.inf),
    (glimpses, "_WORTH_SECONDS", 0),
    (glimpses, "_WORTH_SHARE", math.inf),
]


def pretend_large(monkeypatch):
    """Take every shortcut, however little it saves."""
    for module, name, value in _SETTINGS:
        monkeypatch.setattr(module, name, value)
