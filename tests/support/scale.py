"""Small tables through the code that large ones take, so that brute force can check it."""

import math

from subdisc_sql.counting.bitmap import encoding, kernel, subgroup_stats
from subdisc_sql.counting.bitmap.kernel import STORED_LIST
from subdisc_sql.counting.features import profile, profile_sql
from subdisc_sql.inference import sampling
from subdisc_sql.methods.learners import fitted
from subdisc_sql.methods.search import nodes, space, state

_SETTINGS = [
    (profile, "_SMALL_TABLE", 0),
    (encoding, "_LARGE_TABLE", 0),
    (encoding, "_LARGE_CLASS", 50),
    (encoding, "_LISTED_BITS", 0),
    (encoding, "_WORTH_A_CODE", 2),
    (kernel, "_PLAN_A_STATEMENT", 1e-9),
    (subgroup_stats, "_WORTH_TWO_STATEMENTS", 0),
    (space, "_FEWEST_ROWS_TO_GUESS", 0),
    (space, "_MOST_ITEMS_KEPT", 1),
    (nodes, "_NEW_COVERAGE_WORTH_SECONDS", 0),
    (nodes, "_UNION_WORTH_SECONDS", 0),
    (nodes, "_UNION_WORTH_SHARE", math.inf),
    (nodes, "_PARTIAL_WORTH_SECONDS", 0),
    (nodes, "_PARTIAL_WORTH_SHARE", math.inf),
]

# For each shortcut, a function that it calls, and how its result and arguments show it.
_SIGNS = {
    "bundled profile": (profile_sql, "bundled_value_counts", lambda *_: True),
    "class by class": (encoding, "_statement", lambda _, x, *__: x.only_class is not None),
    "coded text": (encoding.Recipe, "_coded", lambda words, *_: words),
    "no stored list": (kernel.WordSelection, "list_for", lambda items, *_: items[0] != STORED_LIST),
    "grid": (kernel, "_count_grid", lambda *_: True),
    "fresh rows first": (kernel, "count", lambda _, x, __: "covers > 0" in x.where.sql()),
    "hoped quality": (space.SearchSpace, "guessed_thresholds", lambda hoped, *_: hoped),
    "new-coverage bound": (state.Filters, "new_negatives", lambda *_: True),
    "union bound": (subgroup_stats.BitmapStats, "union_positives", lambda *_: True),
    "partial count": (subgroup_stats.BitmapStats, "negatives", lambda *call: len(call) == 4),
}
ENCODING = {"bundled profile", "class by class", "coded text", "no stored list"}
RANKING = {"grid", "hoped quality", "union bound", "partial count"}
COVERING = {"fresh rows first", "new-coverage bound"}


def sample_small_tables(monkeypatch, rows_per_root):
    """Fit on a sample, as on a large table. The list that is returned collects their sizes."""
    monkeypatch.setattr(sampling, "_ROWS_PER_ROOT", rows_per_root)
    monkeypatch.setattr(sampling, "_FEWEST_INDEPENDENT", 20 * rows_per_root)
    monkeypatch.setattr(sampling, "AMPLE_EVIDENCE", 0)
    drawn = []

    def recording(*given):
        found = sampling.draw_sample(*given)
        drawn.append(found.population.size)
        return found

    monkeypatch.setattr(fitted, "draw_sample", recording)
    return drawn


def pretend_large(monkeypatch):
    """Take every shortcut, however little it saves. The set that is returned collects them."""
    for module, name, value in _SETTINGS:
        monkeypatch.setattr(module, name, value)
    taken = set()

    def watched(shortcut, function, shows):
        def call(*arguments, **keywords):
            result = function(*arguments, **keywords)
            if shows(result, *arguments):
                taken.add(shortcut)
            return result

        return call

    for shortcut, (owner, name, shows) in _SIGNS.items():
        monkeypatch.setattr(owner, name, watched(shortcut, getattr(owner, name), shows))
    return taken
