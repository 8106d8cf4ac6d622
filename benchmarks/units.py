"""Whether findings are true where rows are not independent, with no flag that names the unit.

    SUBDISC_DATA=/path/to/data python benchmarks/units.py [noise planted real] --runs 100
    ... noise --cases units walk --commands mine compare --rows 500 --first-seed 1000

noise:   the share of runs with a finding, where no column explains the outcome. At a true rate of
         5%, 100 runs show more than 10 once in a hundred times; at 15% they do nine times in ten.
planted: the share of planted segments recovered, in the tables of $SUBDISC_DATA/panel.
real:    the unit that is found in each real table, with its own outcome.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from planted import RECOVERED, plant, rows, score
from scipy.signal import lfilter

import subdisc_sql as sd
from subdisc_sql.inference.units import with_unit
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population

KINDS = ("normal", "skewed", "class")
# Each table's unit and outcome.
PANELS = {
    "males": ("nr", "wage"),
    "chem97": ("school", "score"),
    "guns": ("state", "violent"),
    "respiratory": ("patient", "outcome"),
}
# Tables that have one row to an individual, and their outcome where it is not the last column.
WITHOUT_UNIT = ("uci/*", "real/*", "survival/*", "casc/*")
OUTCOMES = {
    "related/mutagenesis/molecule.parquet": "mutagenic",
    "related/nycflights13/airports.parquet": "alt",
    "related/nycflights13/planes.parquet": "seats",
    "related/oulad/student.parquet": "final_result",
    "survival/rossi.parquet": "arrest",
    "survival/unempdur.parquet": "censor1",
    "casc/census.csv": "AGI",
}


def as_kind(level, kind):
    return {"normal": level, "skewed": np.exp(level), "class": np.where(level > 0.8, "yes", "no")}[
        kind
    ]


def unit_level(rng, units):
    """Noise of which a third of the variance is the unit's own: customers differ, for no reason."""
    codes, values = pd.factorize(units, use_na_sentinel=False)
    own = rng.normal(size=len(values))[codes]
    return (own + np.sqrt(2) * rng.normal(size=len(codes))) / np.sqrt(3)


def people(rng, size):
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, size),
            "income": rng.lognormal(10, 0.6, size).round(-1),
            "region": rng.choice(list("abcdef"), size),
            "member": rng.random(size) < 0.4,
        }
    )


def series(rng, size, memory):
    """Standardised values, each of which keeps this much of the one before."""
    values = lfilter([1], [1, -memory], rng.normal(size=size))
    return (values - values.mean()) / values.std()


# A case gives features, the outcome's level, and the group of each row, by which an experiment
# is randomised.


def independent(rng, size):
    return people(rng, size), rng.normal(size=size), np.arange(size)


def units(rng, size):
    """Customers with uneven numbers of orders, under a name that says nothing."""
    activity = rng.gamma(2, size=size // 8)
    owner = rng.choice(len(activity), size, p=activity / activity.sum())
    frame = people(rng, len(activity)).iloc[owner].reset_index(drop=True)
    frame = frame.assign(d=owner, channel=rng.choice(["web", "app", "shop"], size))
    return frame, unit_level(rng, owner), owner


def copies(rng, size):
    """The whole table two or five times, or rows drawn with replacement."""
    times = rng.choice([2, 5, 0])
    count = size // (times or 3)
    original = np.tile(np.arange(count), times) if times else rng.integers(0, count, size)
    frame, level, _ = independent(rng, count)
    return frame.iloc[original].reset_index(drop=True), level[original], original


def weights(rng, size):
    """High outcomes were drawn ten times as often, and weigh a tenth."""
    level = rng.normal(size=20 * size)
    chance = np.where(level > 0.8, 1, 0.1)
    level = rng.choice(level, size, replace=False, p=chance / chance.sum())
    return people(rng, size).assign(weight=np.where(level > 0.8, 1, 10)), level, np.arange(size)


def _dated(rng, days, each, memory, own_share):
    day = np.repeat(np.arange(days), each)
    frame = pd.DataFrame(
        {
            "date": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D"),
            "price": series(rng, days, memory)[day],
            "demand": series(rng, days, memory)[day],
            "region": rng.choice(list("abcdef"), len(day)),
        }
    )
    shared = np.sqrt(1 - own_share) * series(rng, days, memory)[day]
    return frame, shared + np.sqrt(own_share) * rng.normal(size=len(day)), day


def walk(rng, size):
    """Unrelated random walks, with a row for each day."""
    return _dated(rng, size, 1, memory=1, own_share=0)


def drift(rng, size):
    """Series that forget in about ten days, with five noisy rows a day."""
    return _dated(rng, size // 5, 5, memory=0.9, own_share=2 / 3)


CASES = {each.__name__: each for each in (independent, units, copies, weights, walk, drift)}


def run_mine(rng, frame, groups):
    return sd.mine(frame, target="y", **_weighted(frame))


def run_treatment(rng, frame, groups):
    """An A/A test."""
    treated = (rng.random(groups.max() + 1) < 0.5)[groups]
    return sd.mine(
        frame.assign(treated=treated), target="y", treatment="treated", **_weighted(frame)
    )


def run_compare(rng, frame, groups):
    """Two periods that differ by chance alone: earlier and later days, or else random groups."""
    is_later = rng.random(groups.max() + 1) < 0.5
    later = groups > groups.max() / 2 if "date" in frame else is_later[groups]
    y = "y" if pd.api.types.is_numeric_dtype(frame.y) else "CASE WHEN y = 'yes' THEN 1 ELSE 0 END"
    metric = f"sum(weight * {y}) / sum(weight)" if "weight" in frame else f"avg({y})"
    frame = frame.assign(period=later.astype(int))
    return sd.compare(frame, metric=metric, before="period = 0", after="period = 1")


def _weighted(frame):
    return {"weight": "weight"} if "weight" in frame else {}


COMMANDS = {"mine": run_mine, "treatment": run_treatment, "compare": run_compare}


def noise(arguments, seeds):
    print("| Case | Command | Runs | With a finding | With a unit |\n|---|---|--:|--:|--:|")
    for case in arguments.cases:
        for command in arguments.commands:
            alarms, unit_found = [], 0
            for seed in seeds:
                rng = np.random.default_rng(seed)
                frame, level, groups = CASES[case](rng, arguments.rows)
                frame = frame.assign(y=as_kind(level, KINDS[seed % len(KINDS)]))
                found = COMMANDS[command](rng, frame, groups).to_dict()
                alarms += [seed] * bool(found["rules"] or found.get("drivers"))
                unit_found += found["units"] < found["rows"]
            shares = f"{len(alarms) / len(seeds):.0%} | {unit_found / len(seeds):.0%}"
            print(f"| {case} | {command} | {len(seeds)} | {shares} |", flush=True)
            if alarms and arguments.show_seeds:
                print("Seeds with a finding:", *alarms)


def planted(arguments, seeds):
    """Rows in the segments are one standard deviation higher."""
    print(
        "| Table | Segments | Recovered | Other rules a run | Unit found |\n|---|--:|--:|--:|--:|"
    )
    for name in arguments.tables:
        unit, outcome = PANELS[name]
        table = pd.read_parquet(arguments.data / f"panel/{name}.parquet").drop(columns=outcome)
        totals = Counter()
        for seed in seeds:
            _, truth = plant(table.drop(columns=unit), seed, "normal", len(table))
            inside = np.any([rows(table, predicate) for _, predicate in truth], axis=0)
            level = unit_level(np.random.default_rng(seed), table[unit]) + inside
            frame = table.assign(y=as_kind(level, KINDS[seed % len(KINDS)]))
            wanted = {"target_class": "yes"} if KINDS[seed % len(KINDS)] == "class" else {}
            found = sd.mine(frame, target="y", **wanted).to_dict()
            overlaps, others = score(frame, truth, [each["predicate"] for each in found["rules"]])
            totals.update(
                segments=len(truth),
                recovered=sum(each >= RECOVERED for each in overlaps),
                others=others,
                units=found["unit"] == unit,
            )
        print(
            f"| {name} | {totals['segments']} | {totals['recovered'] / totals['segments']:.0%} "
            f"| {totals['others'] / len(seeds):.2f} | {totals['units'] / len(seeds):.0%} |",
            flush=True,
        )


def unit_of(path, target):
    options = resolve_options({"target": target})
    with open_source(path, {}) as relation:
        unit = with_unit(select_population(relation, options), options).unit
    return unit and unit.noun


def real(arguments, _):
    data = arguments.data
    for name, (unit, outcome) in PANELS.items():
        print(f"{name}: {unit_of(data / f'panel/{name}.parquet', outcome)}, should be {unit}")
    tables = {str(x.relative_to(data)): None for each in WITHOUT_UNIT for x in data.glob(each)}
    found = {x: unit_of(data / x, target) for x, target in sorted((tables | OUTCOMES).items())}
    wrong = {name: unit for name, unit in found.items() if unit}
    print(f"A unit in {len(wrong)} of {len(found)} tables that should have none: {wrong}")


def main():
    parts = {each.__name__: each for each in (noise, planted, real)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1000, help="of each table of noise")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--tables", nargs="+", choices=PANELS, default=["males", "chem97"])
    parser.add_argument("--show-seeds", action="store_true")
    parser.add_argument("--data", type=Path, default=os.environ.get("SUBDISC_DATA"))
    arguments = parser.parse_args()
    chosen = arguments.parts or list(parts)
    if not parts.keys() >= set(chosen):
        parser.error(f"The parts are {', '.join(parts)}.")
    if chosen != ["noise"] and not arguments.data:
        parser.error("Set SUBDISC_DATA or --data to the folder of the real tables.")
    for name in chosen:
        parts[name](arguments, range(arguments.first_seed, arguments.first_seed + arguments.runs))


if __name__ == "__main__":
    main()
