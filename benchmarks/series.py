"""Measure `subdisc compare` on questions about time. docs/methods/comparing.md has the results.

    python benchmarks/series.py storms      is a stormy week's worst day named first?
    python benchmarks/series.py noise       series with a rhythm, a trend and noise, and no move
    python benchmarks/series.py planted     moves planted in real series
    python benchmarks/series.py speed       --over beside one comparison, as whole processes

The first three read the public data sets from the folder in SUBDISC_DATA.
"""

import argparse
import subprocess
import sys
from collections import Counter
from itertools import product

import duckdb
import numpy as np
import pandas as pd
from compare import AS_JSON, data, is_same, matching, orders, random_segment, timed
from harness.environments import SUBDISC, WORK, warm_up_subdisc

import subdisc_sql as sd

NOISES = ("calm", "daily", "persistent", "walk", "season")
METRICS = ("count(*)", "sum(amount)", "avg(amount)", "avg(rare)", "p95(amount)")


def flights(fields):
    path = data("related", "nycflights13", "flights.parquet")
    return duckdb.sql(f"SELECT {fields} FROM '{path}' WHERE date < '2013-12-30'").df()


def storms(_):
    """The first segment must take in the worst day, and at most two others."""
    frame = flights(
        "week(date) AS week, dayname(date) AS weekday, carrier, origin, dest, hour,"
        " (dep_delay IS NULL)::INT AS cancelled"
    )
    weeks, named = frame.groupby("week").cancelled.mean().diff().nlargest(12).index, 0
    for week in weeks:
        periods = {"before": f"week = {week - 1}", "after": f"week = {week}"}
        rules = sd.compare(frame, metric="avg(cancelled)", **periods).rules
        rows = frame[frame.week == week]
        worst = rows.groupby("weekday").cancelled.mean().idxmax()
        days = set(rows.weekday[matching(rows, rules[0].predicate)]) if rules else set()
        named += worst in days and len(days) <= 3
        print(f"Week {week}, worst on {worst}: {rules[0].text if rules else 'nothing'}")
    print(f"The worst day came first in {named} of {len(weeks)} weeks")


def wandering(kind, days, random):
    """The log of a factor for each day."""
    errors = random.normal(size=days)
    if kind == "persistent":
        return 0.05 * np.convolve(errors, 0.7 ** np.arange(20))[:days]
    season = 0.3 * np.sin(2 * np.pi * (np.arange(days) / 365 + random.random()))
    return {
        "calm": 0 * errors,
        "daily": 0.15 * errors,
        "walk": 0.02 * errors.cumsum(),
        "season": season + 0.03 * errors,
    }[kind]


def dated(table, kind, days, random):
    """A real table's rows, drawn for each day. The last day is cut short."""
    day = np.arange(days)
    rhythm = np.log(random.uniform(0.5, 1.2, 7))[day % 7] + random.uniform(-0.5, 0.7) * day / days
    sizes = random.poisson(
        random.choice([30, 200]) * np.exp(rhythm + wandering(kind, days, random))
    )
    day = np.repeat(day, sizes)
    frame = table.sample(len(day), replace=True, random_state=random, ignore_index=True)
    factor = np.exp(wandering(kind, days, random))[day]
    hours = 24 * day + random.triangular(0, 15, 24, len(day))
    return frame.assign(
        at=pd.Timestamp("2023-03-01") + pd.to_timedelta(hours, "h"),
        amount=factor * random.lognormal(3, 1, len(day)),
        rare=1 * (random.random(len(day)) < 0.04 * factor),
    )[hours < 24 * days - 10]


def noise(given):
    bank = duckdb.read_csv(str(data("real", "bank-full.csv"))).df()
    table, alarms = bank[["age", "job", "marital", "education", "contact"]], Counter()
    for seed, kind, metric in product(range(given.seed, given.seed + given.runs), NOISES, METRICS):
        random = np.random.default_rng([seed, NOISES.index(kind), METRICS.index(metric)])
        frame = dated(table, kind, random.choice([35, 90, 365]), random)
        ignored = [name for name in ("amount", "rare") if name not in metric]
        moves = sd.compare(frame, metric=metric, over="at", ignore=ignored).run.history.moves
        alarms[kind] += bool(moves)
        if moves:
            print(f"Seed {seed}, {kind}, {metric}: {moves[0]}", flush=True)
    runs = given.runs * len(NOISES) * len(METRICS)
    print(f"A move in {alarms.total()} of {runs} runs: {dict(alarms)}")


def real_series():
    """Each has a `day`, an `amount`, and columns that describe its rows."""
    yield "flights", flights("date AS day, carrier, origin, dest, hour, air_time AS amount")
    folder = data("related", "oulad")
    query = f"""
        SELECT DATE '2014-10-01' + date_registration::INT AS day, code_module, gender, region,
            highest_education, studied_credits AS amount
        FROM '{folder}/student_registration.parquet'
        JOIN '{folder}/student.parquet' USING (code_module, code_presentation, id_student)
        WHERE date_registration BETWEEN -160 AND -25 ORDER BY ALL"""
    yield "registrations", duckdb.sql(query).df()


def planted(given):
    """From a random day on, or for three days, a segment loses 60% of its rows or gains half."""
    for name, table in real_series():
        counts = Counter()
        for seed in range(given.seed, given.seed + 4 * given.runs):
            random, days = np.random.default_rng(seed), np.sort(table.day.unique())
            start = random.integers(len(days) - 120)
            frame = table[table.day.isin(days[start : start + 120])].reset_index(drop=True)
            inside = random_segment(frame, frame.columns.drop(["day", "amount"]), random)
            first, length = start + random.integers(40, 110), (120, 3)[seed // 2 % 2]
            moved = inside & frame.day.isin(days[first : first + length])
            if seed % 2:
                metric, kept = "avg(amount)", np.ones(len(frame), dtype=bool)
                frame["amount"] *= np.where(moved, 1.5, 1)
            else:
                metric, kept = "count(*)", ~moved | (random.random(len(frame)) > 0.6)
                frame, inside = frame[kept].drop(columns="amount"), inside[kept]
            result = sd.compare(frame, metric=metric, over="day")
            moves = [np.datetime64(each.first_period) for each in result.run.history.moves]
            is_near = [abs(each - days[first]) <= np.timedelta64(1, "D") for each in moves]
            rules = result.rules[:1] if any(is_near[:1]) else ()
            is_right = any(is_same(matching(frame, x.predicate), inside) for x in rules)
            counts.update(runs=1, listed=any(is_near), first=any(is_near[:1]), segment=is_right)
        print(
            f"{name}: of {counts['runs']} moves, {counts['listed']} were listed, {counts['first']} "
            f"came first, and {counts['segment']} of those had the right segment first",
            flush=True,
        )


def speed(given):
    """The table of `compare.py speed`, with its two weeks as two halves of a year."""
    plain = orders(given.rows)
    path = WORK / f"dated-{plain.name}"
    day = "DATE '2024-01-01' + (182 * (week - 11) + hash(file_row_number) % 182)::INT AS day"
    query = f"SELECT * EXCLUDE week, {day} FROM '{plain}'"
    write = "import duckdb, sys; duckdb.sql(sys.argv[1]).write_parquet(sys.argv[2])"
    subprocess.run([sys.executable, "-c", write, query, path], check=True, capture_output=True)
    warm_up_subdisc()
    command = [SUBDISC, "compare", path, "--metric", "sum(revenue) / sum(visits)", *AS_JSON]
    halves = ["--before", "day < '2024-07-01'", "--after", "day >= '2024-07-01'"]
    one, over = timed("compare", [*command, *halves]), timed("--over", [*command, "--over", "day"])
    print(f"--over takes {over / one:.1f} times as long")


if __name__ == "__main__":
    measures = {each.__name__: each for each in (storms, noise, planted, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--runs", type=int, default=6, help="of each kind")
    parser.add_argument("--seed", type=int, default=100, help="of the first run")
    parser.add_argument("--rows", type=int, default=10_000_000, help="for speed")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)
