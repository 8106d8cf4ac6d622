"""Plant three segments in a real table's columns, and score how well a list of rules recovers them.

    from planted import plant, score
    frame, truth = plant(features, seed=0, outcome="class")   # the outcome is the column "y"
    score(frame, truth, [rule.predicate for rule in rules])

Real columns are skewed, tied and correlated, which is what makes recovery hard.
"""

import duckdb
import numpy as np
import pandas as pd

SHAPES = {
    "pair": ("value", "value"),
    "threshold": ("bound", "value"),
    "range": ("range", "value"),
    "box": ("range", "range"),
    "set": ("set", "bound"),
    "triple": ("value", "bound", "bound"),
}
OUTCOMES = ("class", "normal", "skewed", "effect", "trend", "survival")
RECOVERED = 0.8


def rows(frame, predicate):
    with duckdb.connect() as db:
        hit = db.from_df(frame).select(f"coalesce({predicate}, false) AS hit")
        return hit.df()["hit"].to_numpy()


def quote(value):
    return "'" + str(value).replace("'", "''") + "'"


def _condition(kind, frame, distinct, rng, used):
    numeric = [c for c in frame if frame[c].dtype.kind in "if" and distinct[c] > 20]
    text = [c for c in frame if frame[c].dtype.kind not in "if" and 2 <= distinct[c] <= 150]
    pool = {"value": text, "set": [c for c in text if distinct[c] >= 5]}.get(kind, numeric)
    pool = [c for c in pool if c not in used]
    if not pool:
        return None
    used.append(name := pool[rng.integers(len(pool))])
    values = frame[name].dropna()
    if kind == "value":
        chosen = values.iloc[rng.integers(len(values))]
        return f'"{name}" = {quote(chosen)}', (frame[name] == chosen).to_numpy()
    if kind == "set":
        common = values.value_counts().index[:12]
        chosen = sorted(rng.choice(common, rng.integers(2, min(5, len(common) - 1)), replace=False))
        if frame[name].isin(chosen).sum() < 1.5 * values.value_counts()[chosen].max():
            return None
        return f'"{name}" IN ({", ".join(map(quote, chosen))})', frame[name].isin(chosen).to_numpy()

    def at(share):
        return values.quantile(share, interpolation="lower")

    if kind == "bound":
        cut = at(rng.uniform(0.1, 0.9))
        if rng.random() < 0.5:
            return f'"{name}" > {cut}', (frame[name] > cut).to_numpy()
        return f'"{name}" <= {cut}', (frame[name] <= cut).to_numpy()
    start = rng.uniform(0.1, 0.55)
    low, high = at(start), at(start + rng.uniform(0.15, 0.35))
    inside = (frame[name] > low) & (frame[name] <= high)
    return f'"{name}" > {low} AND "{name}" <= {high}', inside.to_numpy()


def _segment(shape, frame, rng, others):
    """3 to 10% of the rows, nearly apart from the others, and in need of every condition."""
    distinct = frame.nunique()
    for _ in range(300):
        used = []
        parts = [_condition(kind, frame, distinct, rng, used) for kind in SHAPES[shape]]
        if None in parts:
            continue
        masks = np.array([mask for _, mask in parts], dtype=bool)
        inside = masks.all(axis=0)
        is_needed = all(
            np.delete(masks, i, 0).all(0).sum() >= 1.5 * inside.sum() for i in range(len(masks))
        )
        is_apart = all(
            (inside & other).sum() <= 0.2 * min(inside.sum(), other.sum()) for other in others
        )
        if 0.03 <= inside.mean() <= 0.10 and is_needed and is_apart:
            return " AND ".join(text for text, _ in parts), inside
    return None


def _trial(frame, inside, noise, rng):
    """A third of the rows are treated. Two decoys raise the outcome in both arms alike."""
    treated, used, level = rng.random(len(frame)) < 1 / 3, [], np.zeros(len(frame))
    for kind in ("value", "bound"):
        if decoy := _condition(kind, frame, frame.nunique(), rng, used):
            level += 1.5 * np.asarray(decoy[1], dtype=bool)
    return frame.assign(treated=treated, y=level + noise + treated * (0.2 + 1.3 * inside))


def _trends(frame, truth, rng):
    """Smooth rises along two numbers that no segment uses, and that say little about each other."""
    numbers = [c for c in frame if frame[c].dtype.kind in "if" and frame[c].nunique() > 20]
    ranks = frame[numbers].rank(pct=True).fillna(0.5)
    free = [c for c in rng.permutation(numbers) if all(f'"{c}"' not in text for _, text in truth)]
    chosen = free[:1] + [c for c in free[1:] if abs(ranks[c].corr(ranks[free[0]])) < 0.5][:1]
    rises = (2 * ranks[c].to_numpy() ** power for power, c in enumerate(chosen, 1))
    return [str(c) for c in chosen], sum(rises)


def _survival(frame, inside, rng):
    """The hazard doubles in the segments. A decoy only leaves the study sooner."""
    distinct = frame.nunique()
    decoy = _condition("value", frame, distinct, rng, [])
    decoy = decoy or _condition("bound", frame, distinct, rng, [])
    event = rng.weibull(1.5, len(frame)) * np.where(inside, 2 ** (-1 / 1.5), 1)
    leaves = rng.exponential(np.where(np.asarray(decoy[1], dtype=bool), 0.5, 2))
    return frame.assign(y=np.ceil(100 * np.minimum(event, leaves)), event=event <= leaves)


def plant(features: pd.DataFrame, seed: int, outcome: str, size: int = 20_000):
    """A sample of the rows with an outcome "y", and the planted (shape, predicate) pairs.

    "effect" is a randomised trial: it adds "treated", whose effect is larger in the segments.
    "trend" adds smooth rises along up to two columns, which `frame.attrs["trends"]` lists.
    "survival" makes "y" a time, and adds "event", which is false where that is censored.
    """
    rng = np.random.default_rng(seed)
    features = features.rename(columns={"y": "y_feature", "treated": "treated_feature"})
    frame = features.sample(min(size, len(features)), random_state=seed).reset_index(drop=True)
    truth, masks = [], []
    for shape in [*rng.permutation(list(SHAPES)), *SHAPES]:
        if len(truth) < 3 and (found := _segment(shape, frame, rng, masks)):
            truth.append((str(shape), found[0]))
            masks.append(found[1])
    inside, noise = np.any(masks, axis=0), rng.normal(size=len(frame))
    if outcome == "effect":
        return _trial(frame, inside, noise, rng), truth
    if outcome == "survival":
        return _survival(frame, inside, rng), truth
    if outcome == "trend":
        columns, rise = _trends(frame, truth, rng)
        frame = frame.assign(y=noise + 0.7 * inside + rise)
        frame.attrs["trends"] = columns
        return frame, truth
    y = {
        "class": np.where(rng.random(len(frame)) < np.where(inside, 0.35, 0.10), "yes", "no"),
        "normal": noise + 0.7 * inside,
        "skewed": np.exp(noise + 0.7 * inside),
    }[outcome]
    return frame.assign(y=y), truth


def score(frame, truth, predicates):
    """Each planted segment's best Jaccard overlap with a rule, and the rules that match none."""
    planted, found = (
        [rows(frame, p) for p in each] for each in ([p for _, p in truth], predicates)
    )
    overlap = np.array([[(a & b).sum() / (a | b).sum() for b in planted] for a in found])
    overlap = overlap.reshape(len(found), len(planted))
    return overlap.max(axis=0, initial=0).tolist(), int((overlap.max(axis=1) < RECOVERED).sum())
