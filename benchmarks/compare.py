"""Measure `subdisc compare`. docs/methods/comparing.md has the results.

    python benchmarks/compare.py incidents        real incidents with recorded causes
    python benchmarks/compare.py planted          moves of known size, planted in real tables
    python benchmarks/compare.py halves           random halves of real tables
    python benchmarks/compare.py units            noise and planted moves where rows share units
    python benchmarks/compare.py speed            beside wise-pizza, as whole processes
    python benchmarks/compare.py growth           with mine --treatment, at 10 times the size

The first four read the public data sets from the folder in SUBDISC_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import pandas as pd
from harness.environments import PEERS, SUBDISC, WORK, peer_python, warm_up_subdisc
from harness.processes import run_process

import subdisc_sql as sd

PERIODS = {"before": "period = 'before'", "after": "period = 'after'"}
# Each real table, with a metric of its own columns.
TABLES = {
    "adult.csv": "avg((class = '>50K')::INT)",
    "bank-full.csv": "avg(duration)",
    "california-housing.csv": "sum(population) / sum(households)",
}
# Each table with several rows to a unit, and the column that names it.
PANELS = {"males": "nr", "chem97": "school", "guns": "state", "respiratory": "patient"}
LAYOUTS = {
    "both": "units in both periods",
    "each": "units with a level and a volume for each period",
    "one": "units in one period",
    "copies": "copied rows",
}
PANEL_METRICS = ("avg(y)", "sum(y)", "sum(y * visits) / sum(visits)", "count(*)")
SAME_ROWS = 0.8
MOVE = ("--metric", "sum(revenue) / sum(visits)", "--before", "week = 11", "--after", "week = 12")
EFFECT = ("--target", "revenue", "--treatment", "week = 12")
AS_JSON = ("--no-store", "--format", "json")


def data(*parts):
    return Path(os.environ["SUBDISC_DATA"], *parts)


def matching(frame, predicate):
    query = f"SELECT coalesce({predicate}, false) AS hit FROM frame"
    return duckdb.sql(query).df()["hit"].to_numpy()


def is_same(rows, planted):
    return (rows & planted).sum() >= SAME_ROWS * (rows | planted).sum()


def incidents(_):
    for name, score in incident_scores().items():
        print(f"F1 on the incidents, counting {name}: {score:.2f}")


def incident_scores():
    """A segment is right if it has exactly the rows of a recorded cause."""
    causes = json.loads(data("incidents", "causes.json").read_text())
    counts = {"every segment": np.zeros(2), "the first segment": np.zeros(2)}
    for name, recorded in causes.items():
        path = data("incidents", f"{name}.parquet")
        frame = pd.read_parquet(path)
        truth = [(frame[list(each)] == pd.Series(each)).all(axis=1) for each in recorded]
        rules = sd.compare(path, metric="sum(value) / sum(cnt)", **PERIODS).rules
        found = [matching(frame, rule.predicate) for rule in rules]
        right = [any((rows == cause).all() for cause in truth) for rows in found]
        for total, given in zip(counts.values(), (right, right[:1]), strict=True):
            total += 2 * sum(given), len(given) + len(truth)
    return {name: right / stated for name, (right, stated) in counts.items()}


def real_rows(name, random, after_share=0.5):
    frame = duckdb.read_csv(str(data("real", name))).df()
    return frame.assign(period=np.where(random.random(len(frame)) < after_share, "after", "before"))


def random_segment(frame, columns, random):
    """One or two conditions that pick 5 to 15% of the rows."""
    while True:
        inside = np.ones(len(frame), dtype=bool)
        for name in random.choice(columns, random.integers(1, 3), replace=False):
            values = frame[name]
            drawn = values.dropna().iloc[random.integers(values.count())]
            if values.dtype.kind in "if":
                inside &= values > drawn if random.random() < 0.5 else values <= drawn
            else:
                inside &= values.isin([drawn])
        if 0.05 <= inside.mean() <= 0.15:
            return np.asarray(inside)


def with_move(frame, metric, kind, random):
    """The rows with a move in one segment, that segment's rows, and the metric to ask for."""
    columns = [name for name in frame if name not in metric and name != "period"]
    inside = random_segment(frame, columns, random)
    moved = inside & (frame.period == "after")
    if kind == "volume":
        kept = ~moved | (random.random(len(frame)) < 0.5)
        return frame[kept][[*columns, "period"]], inside[kept], "count(*)"
    if "class" in metric:
        flipped = moved & (random.random(len(frame)) < 0.3)
        return frame.assign(**{"class": frame["class"].mask(flipped, ">50K")}), inside, metric
    name = metric[4 : metric.index(")")]
    return frame.assign(**{name: frame[name] * np.where(moved, 1.4, 1)}), inside, metric


def planted(given):
    """The planted size is how much the move altered the metric's value after."""
    for kind in ("rate", "volume"):
        errors, others, runs = [], 0, 0
        for seed in range(given.seed, given.seed + given.runs):
            for name, own_metric in TABLES.items():
                random = np.random.default_rng(seed)
                plain = real_rows(name, random)
                frame, inside, metric = with_move(plain, own_metric, kind, random)
                result = sd.compare(frame, metric=metric, **PERIODS)
                query = f"SELECT {metric} FROM plain WHERE period = 'after'"
                [(unmoved,)] = duckdb.sql(query).fetchall()
                size = result.to_dict()["after"] - unmoved
                found = [matching(frame, rule.predicate) for rule in result.rules]
                hits = [
                    rule
                    for rule, rows in zip(result.rules, found, strict=True)
                    if is_same(rows, inside)
                ]
                errors += [abs(rule.contribution / size - 1) for rule in hits[:1]]
                others, runs = others + len(found) - len(hits[:1]), runs + 1
        print(
            f"{kind}: recovered {len(errors)} of {runs}, with {others / runs:.2f} other segments a "
            f"run; a contribution's median error is {median(errors):.0%} of the planted size"
        )


def halves(given):
    questions = [*TABLES.items(), ("adult.csv", "count(*)"), ("adult.csv", 'sum("capital-gain")')]
    questions.append(("bank-full.csv", "avg(balance)"))
    for name, metric in questions:
        alarms = 0
        for seed in range(given.seed, given.seed + given.runs):
            frame = real_rows(name, np.random.default_rng(seed), 0.2 if seed % 2 else 0.5)
            alarms += bool(sd.compare(frame, metric=metric, **PERIODS).rules)
        print(f"{metric} in {name}: a segment in {alarms} of {given.runs} runs")


def panel(name, layout, random):
    """A real table's rows, dealt to the periods, and a normal outcome that no column explains.

    A unit's own level is a third of its variance. Copies are of rows that share no unit.
    """
    frame = pd.read_parquet(data("panel", f"{name}.parquet")).head(5000)
    if layout == "copies":
        frame = frame.drop(columns=PANELS[name]).head(1500)
    unit = np.arange(len(frame)) if layout == "copies" else pd.factorize(frame[PANELS[name]])[0]
    share, count = random.choice([0.25, 0.5]), unit.max() + 1
    shares = {
        "each": random.beta(4 * share, 4 * (1 - share), count),
        "one": random.random(count) < share,
    }.get(layout, np.full(count, share))
    is_after = random.random(len(frame)) < shares[unit]
    levels = random.normal(size=(count, 2))[unit, is_after * int(layout == "each")]
    frame = frame.assign(
        period=np.where(is_after, "after", "before"),
        y=(levels + np.sqrt(2) * random.normal(size=len(frame))) / np.sqrt(3),
        visits=random.integers(1, 4, len(frame)),
    )
    copies = random.integers(1, 5, len(frame)) if layout == "copies" else 1
    return frame.loc[frame.index.repeat(copies)].reset_index(drop=True)


def compared_panel(frame, seed, **options):
    """The seed picks the metric, and makes the outcome normal, skewed or a rate."""
    metric = PANEL_METRICS[seed % 4]
    y = (frame.y + 5, np.exp(frame.y), 1 * (frame.y > 0.8))[seed % 3]
    ignored = [name for name in ("y", "visits") if name not in metric]
    return sd.compare(frame.assign(y=y), metric=metric, ignore=ignored, **PERIODS, **options)


def units(given):
    """No flag names the unit. A planted move is one standard deviation of the outcome."""
    for layout, title in LAYOUTS.items():
        alarms = found = recovered = others = moves = runs = 0
        for seed in range(given.seed, given.seed + given.runs):
            for at, name in enumerate(PANELS):
                random = np.random.default_rng([seed, at])
                frame = panel(name, layout, random)
                result = compared_panel(frame, seed + at, unit=given.unit)
                alarms, runs = alarms + bool(result.rules), runs + 1
                found += result.to_dict()["noise"] == "units"
                # The two small tables have too few units for a move of this size.
                if name in ("males", "chem97") and (seed + at) % 4 != 3:
                    columns = [x for x in frame if x not in (PANELS[name], "period", "y", "visits")]
                    inside = random_segment(frame, [x for x in columns if x != "lea"], random)
                    frame["y"] += inside & (frame.period == "after")
                    rules = compared_panel(frame, seed + at, unit=given.unit).rules
                    hit = any(is_same(matching(frame, x.predicate), inside) for x in rules)
                    recovered, others, moves = recovered + hit, others + len(rules) - hit, moves + 1
        print(
            f"{title}: a segment in {alarms} of {runs} runs on noise, with a unit in {found}; "
            f"{recovered} of {moves} moves recovered, with {others} other segments",
            flush=True,
        )


def orders(rows, labels=6, numbers=0):
    """In week 12 revenue falls by 20% where country is c3 and device is d1.

    Of the describing columns, all but those two are noise.
    """
    path = WORK / f"orders-{rows}-{labels}-{numbers}.parquet"
    sizes = {"country": 20, "device": 4, "channel": 8, "plan": 3, "product": 12, "browser": 5}
    sizes |= {f"label{at}": 3 + at % 10 for at in range(labels - len(sizes))}
    step = labels + numbers + 2
    draws = (f"hash({step} * i + {at})" for at in range(step))
    fields = [f"'{name[0]}' || {next(draws)} % {size} AS {name}" for name, size in sizes.items()]
    fields += [f"round({next(draws)} / 2 ^ 54, 2) AS number{at}" for at in range(numbers)]
    query = f"""
        SELECT * EXCLUDE (u), round(visits * exp(2 * u) * CASE WHEN week = 12 AND country = 'c3'
            AND device = 'd1' THEN 0.8 ELSE 1 END, 2) AS revenue
        FROM (SELECT {", ".join(fields)}, (11 + 2 * i // {rows})::INT AS week,
            (1 + {next(draws)} % 5)::INT AS visits, {next(draws)} / 2 ^ 64 AS u
            FROM range({rows}) AS t(i))"""
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        # A child's peak memory starts from its parent's, so this process must stay small.
        write = "import duckdb, sys; duckdb.sql(sys.argv[1]).write_parquet(sys.argv[2])"
        subprocess.run([sys.executable, "-c", write, query, path], check=True, capture_output=True)
    return path


def timed(title, command):
    """Run a whole process, print what it took and found, and return its seconds."""
    done = run_process(list(map(str, command)), WORK, timeout=1800)
    if done.exit_code:
        sys.exit(f"{title} failed with {done.exit_code}: {done.messages[-3:]}")
    found = [rule["text"] for rule in json.loads(done.output[done.output.index("{") :])["rules"]]
    print(f"{title}: {done.seconds:.1f} s, {done.peak_bytes / 1e6:,.0f} MB; found {found}")
    return done.seconds


def speed(given):
    table = orders(given.rows or 10_000_000)
    warm_up_subdisc()
    ours = timed("subdisc", [SUBDISC, "compare", table, *MOVE, "--depth", "2", *AS_JSON])
    peer = timed("wise-pizza", [peer_python("wise_pizza"), PEERS / "run_wise_pizza.py", table, "2"])
    print(f"subdisc is {peer / ours:.1f} times as fast")


def growth(given):
    """The continuous columns make nearly every row different, which is the dearest case."""
    rows = given.rows or 500_000
    warm_up_subdisc()
    for longer, wider in ((1, 1), (10, 1), (1, 10)):
        table = orders(rows * longer, 6 * wider, 3 * wider)
        size = f"{rows * longer:,} rows by {9 * wider} columns"
        timed(f"compare, {size}", [SUBDISC, "compare", table, *MOVE, *AS_JSON])
        timed(f"mine --treatment, {size}", [SUBDISC, "mine", table, *EFFECT, *AS_JSON])


if __name__ == "__main__":
    measures = {each.__name__: each for each in (incidents, planted, halves, units, speed, growth)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--runs", type=int, default=10, help="for each table and question")
    parser.add_argument("--seed", type=int, default=100, help="of the first run")
    parser.add_argument("--rows", type=int, help="for speed and growth")
    parser.add_argument("--unit", help="for units: none shows what clustering gains")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)
