"""Brute-force subgroup discovery on a pandas frame, sharing no code with the search."""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd

AWKWARD_NAMES = ["a b", 'q"uote', "select", "cls", "c1", "größe (cm)", "x.y", "index", "w", "i0"]
AWKWARD_VALUES = ["O'Brien", "", " x", "NULL", "é", "a\\b"]


def random_table(seed, rows=None, classes=2, numeric_target=False):
    """Categories, small integers, NULLs and a copied column, so that ties abound."""
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.choice([31, 63, 64, 65, 127, 128, 129, 193]))
    names = rng.permutation(AWKWARD_NAMES)[:5].tolist()
    table = {}
    for name in names[:2]:
        values = rng.choice(AWKWARD_VALUES[: rng.integers(2, 5)], rows).astype(object)
        values[rng.random(rows) < rng.choice([0, 0.15])] = None
        table[name] = pd.array(values, dtype="string")
    for name in names[2:4]:
        values = pd.array(rng.integers(-1, rng.integers(1, 4), rows), dtype="Int64")
        values[rng.random(rows) < rng.choice([0, 0.1])] = None
        table[name] = values
    table[names[4]] = table[names[0]].copy()
    frame = pd.DataFrame(table)
    signal = (frame[names[0]] == "O'Brien").fillna(False).to_numpy(bool) * 1.0
    signal += (frame[names[2]] >= 0).fillna(False).to_numpy(bool) + rng.normal(0, 0.8, rows)
    if numeric_target:
        frame["y"] = np.exp(signal) if seed % 2 else np.round(signal)
    else:
        ranks = signal.argsort().argsort() / rows
        frame["y"] = [f"k{int(rank**1.5 * classes)}" for rank in ranks]
    return frame


# Options under which every boundary between two small integers is a cut.
EVERY_CUT = {"discretize": "width", "bins": 64}


def conditions_of(frame, negations=False):
    """(column position, operator, value, rows), in the order that breaks ties."""
    found = []
    for position, name in enumerate(frame.columns[:-1]):
        column = frame[name]
        values = sorted(column.dropna().unique())
        if pd.api.types.is_numeric_dtype(column):
            tests = [(op, value) for value in values[:-1] for op in ("<=", ">")]
        else:
            operators = ("=", "!=") if negations and len(values) > 2 else ("=",)
            tests = [(op, value) for value in values for op in operators]
        tests += [("is null", None)] * bool(column.isna().any())
        found += [(position, op, value, rows_of(column, op, value)) for op, value in tests]
    return found


def rows_of(column, operator, value):
    if operator == "is null":
        return column.isna().to_numpy()
    method = {"=": column.eq, "!=": column.ne, "<=": column.le, ">": column.gt}[operator]
    return (method(value).fillna(False) & column.notna()).to_numpy(bool)


def rule_rows(frame, rule):
    rows = np.ones(len(frame), dtype=bool)
    for condition in rule.conditions:
        rows &= rows_of(frame[condition.column], condition.operator.value, condition.value)
    return rows


def spelled(frame, rule):
    """A mined rule in the form that `conjunctions` gives."""
    position = frame.columns.get_loc
    return frozenset((position(c.column), c.operator.value, c.value) for c in rule.conditions)


def conjunctions(frame, depth, negations=False):
    """{conditions: rows}, in the order that breaks ties."""
    items = conditions_of(frame, negations)
    found = []
    for length in range(1, depth + 1):
        for indices in combinations(range(len(items)), length):
            chosen = [items[at] for at in indices]
            if all(_go_together(a, b) for a, b in combinations(chosen, 2)):
                key = (length, [item[0] for item in chosen], indices)
                rows = np.logical_and.reduce([item[3] for item in chosen])
                found.append((key, frozenset(item[:3] for item in chosen), rows))
    return {spelling: rows for _, spelling, rows in sorted(found, key=lambda each: each[0])}


def _go_together(first, second):
    return first[0] != second[0] or (first[1], second[1]) in ((">", "<="), ("!=", "!="))


def quality(name, p, n, positives, total, exponent=0.5):
    size, prior = p + n, positives / total
    if name == "lift":
        return p / size / prior
    if name == "chi-square":
        negatives = total - positives
        spread = size * (total - size) * positives * negatives
        return total * (p * negatives - n * positives) ** 2 / spread
    if name == "likelihood-ratio":
        cells = ((p, size * prior), (n, size * (1 - prior)))
        return 2 * sum(seen * math.log(seen / expected) for seen, expected in cells if seen)
    power = {"wracc": 1, "binomial": 0.5}.get(name, exponent)
    return (size / total) ** power * (p / size - prior)


def best_first(scored):
    """(conditions, quality) pairs by falling quality; ties keep their order."""
    ranked, waiting = [], sorted(enumerate(scored), key=lambda each: -each[1][1])
    while waiting:
        top = waiting[0][1][1]
        tied = [each for each in waiting if top - each[1][1] <= 1e-11 * abs(top)]
        ranked += [pair for _, pair in sorted(tied, key=lambda each: each[0])]
        waiting = waiting[len(tied) :]
    return ranked


def over_represented(rows, is_positive):
    return int((rows & is_positive).sum()) * len(rows) > int(rows.sum()) * int(is_positive.sum())


def weighted_covering(candidates, is_positive, weight_of, new_share, top, weighted_prior=True):
    """The paper's loop in exact fractions, for one class."""
    covers = np.zeros(len(is_positive), dtype=int)
    left = {key: rows for key, rows in candidates.items() if over_represented(rows, is_positive)}
    chosen = []
    while len(chosen) < top:
        levels = [(is_positive & (covers == i), weight_of(i)) for i in range(covers.max() + 1)]
        class_weight = sum(int(rows.sum()) * weight for rows, weight in levels)
        total = class_weight + int((~is_positive).sum())
        prior = Fraction(int(is_positive.sum()), len(is_positive))
        prior = class_weight / total if weighted_prior else prior
        best, best_quality = None, 0
        for key, rows in left.items():
            if int((rows & levels[0][0]).sum()) >= new_share * int(is_positive.sum()):
                p = sum(int((rows & level).sum()) * weight for level, weight in levels)
                value = (p - (p + int((rows & ~is_positive).sum())) * prior) / total
                if value > best_quality:
                    best, best_quality = key, value
        if best is None:
            return chosen
        chosen.append((best, float(best_quality)))
        covers += left.pop(best)
    return chosen
