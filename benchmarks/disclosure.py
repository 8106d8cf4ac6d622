"""Measure `audit` and `protect`: python benchmarks/disclosure.py PART

verdicts   counts the verdicts on noise and on planted leaks
rare       the same for leaks of a few dozen people in a large table
scale      protect's time and memory, also at ten times the rows and ten times the columns
protect    the information kept, beside `--suggest` and anjana
synthetic  the risks and CPU time, beside anonymeter

The last two read the public files under SUBDISC_DATA.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness.environments import PEERS, SUBDISC, VARIABLES, peer_python, warm_up_subdisc
from harness.processes import run_process
from scipy.stats import entropy

import subdisc_sql as sd

K = 5
# These releases are compared row by row with their source, so they are in its order.
UNORDERED = {"ignore": "row position", "threads": 1}
# Each public file: its path, its private column, and the columns that an outsider may know.
FILES = {
    "census": ("casc/census.csv", "AGI", ["AFNLWGT", "EMCONTRB", "POTHVAL", "INTVAL"]),
    "adult": (
        "real/adult.csv",
        "class",
        ["age", "education", "marital-status", "occupation", "race", "sex"],
    ),
}
Plant = Callable[[pd.DataFrame, np.random.Generator], object]


def people(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "pay": rng.integers(20_000, 90_000, rows),
            "rent": rng.integers(5_000, 30_000, rows),
            "region": rng.choice(list("nesw"), rows),
            "clinic": rng.choice([f"k{at}" for at in range(15)], rows),
            "household": rng.permutation(10**6)[rng.permutation(rows) // 3],
        }
    )


def chance(rng: np.random.Generator, group: pd.Series, inside: float, outside: float) -> np.ndarray:
    return rng.random(len(group)) < np.where(group, inside, outside)


def cancelling_sum(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    secret = rng.integers(1, 500, len(frame))
    frame["net"] = secret + frame["pay"] - frame["rent"]
    return secret


def cancelling_product(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    secret = rng.uniform(1, 1.01, len(frame))
    frame["net"] = secret * frame["pay"] / frame["rent"]
    return secret


def in_text_ranges(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    secret = rng.random(len(frame)) < 0.5
    frame["net"] = 3000 * secret + frame["pay"] + frame["rent"]
    for name in ("pay", "rent", "net"):
        frame[name] = [f"£{each}k-£{each + 1}k" for each in frame[name] // 1000]
    return secret


def product_in_a_sum(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    secret = rng.integers(1, 500, len(frame))
    frame["gross"] = frame["age"] * frame["rent"] + frame["pay"] + secret
    return secret


def narrow_band(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    usual = rng.lognormal(6.15, 0.5, len(frame))
    return np.where(frame["clinic"] == "k0", rng.uniform(368, 391, len(frame)), usual)


def of_people(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    """Each person has five rows, which agree on the secret and on all but their pay."""
    person = np.arange(len(frame)) // 5
    for name in ("age", "rent", "region", "clinic"):
        frame[name] = frame[name].to_numpy()[person]
    frame["id"] = person
    return (rng.random(len(frame)) < 0.4)[person]


def unique_postcode(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    districts = rng.integers(10, 99, len(frame))
    frame["postcode"] = [f"N{each} {at}" for at, each in enumerate(districts)]
    return (rng.random(99) < 0.5)[districts]


def by_household(share: float) -> Plant:
    return lambda frame, rng: (rng.random(10**6) < share)[frame["household"]]


NOISE: dict[str, Plant] = {
    "a number": lambda frame, rng: rng.lognormal(size=len(frame)),
    "yes in 50%": lambda frame, rng: rng.random(len(frame)) < 0.5,
    "classes of 72%, 25% and 3%": lambda frame, rng: rng.choice(
        list("abc"), len(frame), p=[0.72, 0.25, 0.03]
    ),
    "yes in 40% of people with five rows each": of_people,
    "yes in 30%, a fifth blank": lambda frame, rng: rng.choice(
        ["yes", "no", None], len(frame), p=[0.24, 0.56, 0.2]
    ),
}
LEAKS: dict[str, Plant] = {
    "net - pay + rent": cancelling_sum,
    "net * rent / pay": cancelling_product,
    "three bands of net - pay + rent": lambda f, rng: pd.cut(
        cancelling_sum(f, rng), [0, 120, 380, 500], labels=["low", "middle", "high"]
    ).astype(str),
    "the top 1%, all in one clinic": lambda f, rng: (
        np.where(chance(rng, f["clinic"] == "k0", 0.15, 0), 20, 1) * rng.lognormal(0, 0.3, len(f))
    ),
    "100% in one clinic, 72% elsewhere": lambda f, rng: chance(rng, f["clinic"] == "k0", 1, 0.72),
    "25% in one clinic, 1% elsewhere": lambda f, rng: chance(rng, f["clinic"] == "k0", 0.25, 0.01),
    "two columns, only together": lambda f, rng: chance(
        rng, (f["age"] > 53) ^ f["region"].isin(["n", "e"]), 0.8, 0.2
    ),
    "households of 3, yes in 50%": by_household(0.5),
    "households of 3, yes in 4%": by_household(0.04),
    "the start of a unique postcode": unique_postcode,
    "sorted by the secret": lambda f, rng: np.sort(rng.random(len(f)) < 0.3),
    "net - pay + rent, in ranges of text": in_text_ranges,
    "gross - age * rent": product_in_a_sum,
    "a narrow band across a cut": narrow_band,
    "blank in one region": lambda f, rng: np.where(
        f["region"] == "n", None, rng.choice(["a", "b"], len(f))
    ),
}


def few(rng: np.random.Generator, group: pd.Series, people: int) -> pd.Series:
    """So many of the rows in a group."""
    return pd.Series(group.index.isin(rng.permutation(group.index[group])[:people]))


def small_clinic(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    frame.loc[few(rng, frame["age"] > 0, 40), "clinic"] = "small"
    return chance(rng, frame["clinic"] == "small", 0.9, 0.1)


def stock_amount(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    frame.loc[few(rng, frame["age"] > 0, 40), "pay"] = 45_678
    return chance(rng, frame["pay"] == 45_678, 0.9, 0.1)


def three_columns(frame: pd.DataFrame, rng: np.random.Generator) -> object:
    """A rare class, half of which is in one group."""
    group = frame.eval("clinic == 'k0' and region == 'n' and age > 75")
    return few(rng, group, 60) | few(rng, ~group, 60)


RARE: dict[str, Plant] = {
    "noise, yes in 10%": lambda frame, rng: rng.random(len(frame)) < 0.1,
    "noise, 120 say yes": lambda frame, rng: few(rng, frame["age"] > 0, 120),
    "a clinic of 40, at 90% against 10%": small_clinic,
    "40 with the same pay, at 90% against 10%": stock_amount,
    "60 of a class of 120 share three columns": three_columns,
    "three columns, 25% against 10%": lambda f, rng: chance(
        rng, f.eval("clinic == 'k0' and region == 'n' and age > 75"), 0.25, 0.1
    ),
}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def verdicts(arguments: argparse.Namespace) -> None:
    count_verdicts(arguments.rows or 3000, (NOISE, arguments.noise_runs), (LEAKS, arguments.runs))


def rare(arguments: argparse.Namespace) -> None:
    count_verdicts(arguments.rows or 300_000, (RARE, arguments.runs))


def count_verdicts(rows: int, *cases: tuple[dict[str, Plant], int]) -> None:
    header("Private column", "Runs", "leak", "undecided", "clear", "Interval above guessing")
    for plants, runs in cases:
        for name, plant in plants.items() if runs else ():
            found = []
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                frame = people(rows, rng)
                frame["secret"] = plant(frame, rng)
                found.append(sd.audit(frame, "secret", threads=1))
            counts = Counter(each.status for each in found)
            above = sum(each.strongest.interval[0] > each.strongest.baseline for each in found)
            row(name, runs, counts["leak"], counts["undecided"], counts["clear"], above)


def households(rows: int, columns: int) -> pd.DataFrame:
    """Numbers and categories in turn. Of every five, one tells much and one a little."""
    rng = np.random.default_rng(0)
    wealth, grades, table = rng.normal(size=rows), np.array(list("abcdefghijkl")), {}
    for at in range(columns):
        value = rng.normal(size=rows) + wealth * (1, 0.4, 0, 0, 0)[at % 5]
        grade = grades[np.clip(2 * value + 6, 0, 11).astype(int)]
        table[f"x{at}"] = grade if at % 2 else np.exp(value / 2 + 8).round()
    return pd.DataFrame(table).assign(secret=np.exp(wealth / 2 + 10).round())


def scale(arguments: argparse.Namespace) -> None:
    header("Rows", "Columns", "Seconds", "Peak GB", "Information kept")
    warm_up_subdisc()
    usual = arguments.rows or 3000
    command = [str(SUBDISC), "protect", "in.parquet", "--sensitive=secret", "--output=out.parquet"]
    for rows, columns in ((usual, 6), (10 * usual, 6), (usual, 60)):
        with tempfile.TemporaryDirectory() as folder:
            households(rows, columns).to_parquet(Path(folder, "in.parquet"))
            done = run_process([*command, "--format=json"], Path(folder), timeout=900)
        if done.exit_code:
            raise SystemExit("\n".join(text for _, text in done.messages) or "It took too long.")
        kept = f"{json.loads(done.output)['information_kept']:.0%}"
        row(f"{rows:,}", columns, f"{done.seconds:.1f}", f"{done.peak_bytes / 1e9:.2f}", kept)


def information_kept(source: pd.DataFrame, release: pd.DataFrame, columns: Sequence[str]) -> str:
    """The mean share of each column's entropy that the release holds, counted here in pandas."""
    shares = []
    for name in columns:
        both = pd.DataFrame({"before": source[name], "after": release.get(name, 0)})
        before, after, joint = (
            entropy(x.value_counts(dropna=False)) for x in (both["before"], both["after"], both)
        )
        shares.append((before + after - joint) / before)
    return f"{np.mean(shares):.1%}"


def anjana(source: Path, quasi: Sequence[str], folder: Path) -> pd.DataFrame:
    """Its best release over several limits on suppressed rows."""
    found = []
    for limit in (1, 5, 20):
        command = [
            peer_python("anjana"),
            PEERS / "run_anjana.py",
            source,
            folder / "anjana.csv",
            "--quasi",
            *quasi,
        ]
        subprocess.run([*command, f"--k={K}", f"--suppression={limit}"], check=True, env=VARIABLES)
        found.append(pd.read_csv(folder / "anjana.csv"))
    data = pd.read_csv(source)
    return max(found, key=lambda each: float(information_kept(data, each, quasi).rstrip("%")))


def protect(arguments: argparse.Namespace) -> None:
    header("File", "Release", "Information kept", "Audit, other seeds", "CPU s")
    for name in arguments.files:
        with tempfile.TemporaryDirectory() as folder:
            compare_releases(name, Path(folder), arguments.seeds)


def compare_releases(name: str, folder: Path, seeds: int) -> None:
    path, secret, quasi = FILES[name]
    source, output = Path(os.environ["SUBDISC_DATA"], path), folder / "safe.parquet"
    data = pd.read_csv(source)
    released = [each for each in data if each != secret]

    def withholding(frame: pd.DataFrame) -> pd.DataFrame:
        suggestion = sd.audit(
            frame.dropna(subset=secret), secret, suggest=True, **UNORDERED
        ).suggestion
        return frame.drop(columns=list(suggestion.withhold))

    def protected(frame: pd.DataFrame, **options: object) -> pd.DataFrame:
        # The file is shuffled, so a mark of no meaning leads back to the source's rows.
        marks = np.random.default_rng(1).random(len(frame)).round(12)
        sd.protect(frame.assign(mark=marks), secret, output, keep="mark", threads=1, **options)
        return pd.read_parquet(output).set_index("mark").loc[marks].reset_index(drop=True)

    def report(
        title: str, make: Callable[[], pd.DataFrame], columns: Sequence[str], audits: int
    ) -> None:
        started = cpu_seconds()
        release = make()
        seconds = cpu_seconds() - started
        found = [
            sd.audit(release.dropna(subset=secret), secret, seed=100 + at, **UNORDERED)
            for at in range(audits)
        ]
        statuses = ", ".join(each.status for each in found)
        row(name, title, information_kept(data, release, columns), statuses, f"{seconds:.0f}")

    report("protect", lambda: protected(data), released, seeds)
    report("withholding what --suggest names", lambda: withholding(data), released, 1)
    report(f"protect, k = {K}", lambda: protected(data, quasi=quasi, min_k=K), released, seeds)
    anonymised = anjana(source, quasi, folder)
    report(f"anjana, k = {K}", lambda: anonymised, released, 1)
    report(f"anjana, k = {K}, then withholding", lambda: withholding(anonymised), released, 0)
    # With a shuffled private column only k is at stake, which is all that anjana aims at.
    shuffled = data[quasi].assign(**{secret: np.random.default_rng(0).permutation(data[secret])})
    report("k alone: protect", lambda: protected(shuffled, quasi=quasi, min_k=K), quasi, 0)
    files = [f"{each}={folder / f'{each}.hierarchy.csv'}" for each in quasi]
    by_files = partial(protected, shuffled.fillna("missing"), quasi=quasi, min_k=K, hierarchy=files)
    report("k alone: protect, by anjana's hierarchies", by_files, quasi, 0)
    report("k alone: anjana", lambda: anonymised, quasi, 0)


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run_json(*command: object) -> tuple[dict, str]:
    started = cpu_seconds()
    output = subprocess.run(
        list(map(str, command)), check=True, env=VARIABLES, stdout=subprocess.PIPE
    ).stdout
    return json.loads(output), f"{cpu_seconds() - started:.1f}"


def synthetic(arguments: argparse.Namespace) -> None:
    def shown(risk: dict) -> str:
        return "{:.2f} ({:.2f}-{:.2f})".format(risk["risk"], *risk["interval"])

    header(
        "File",
        "Release",
        "Verdict",
        "Membership",
        "Inference",
        "anonymeter",
        "CPU s",
        "anonymeter's",
    )
    peer = peer_python("anonymeter")
    for name in arguments.files:
        path, secret, _ = FILES[name]
        data = pd.read_csv(Path(os.environ["SUBDISC_DATA"], path)).sample(frac=1, random_state=0)
        size = len(data) // 3
        original, control, fresh = (data[at * size : (at + 1) * size] for at in range(3))
        rng = np.random.default_rng(0)
        numbers = original.select_dtypes("number")
        noise = rng.normal(size=numbers.shape) * numbers.std().to_numpy() * 0.02
        releases = {
            "a copy": original,
            "a copy, with noise of 2% sd": original.assign(**(numbers + noise)),
            "half copied": pd.concat([original[: size // 2], fresh[size // 2 :]]),
            "a fresh sample": fresh,
        }
        for title, release in releases.items():
            with tempfile.TemporaryDirectory() as folder:
                files = [Path(folder, f"{at}.csv") for at in range(3)]
                for frame, file in zip((release, original, control), files, strict=True):
                    frame.to_csv(file, index=False)
                flags = ("--sensitive", secret, "--threads", 1, "--no-store", "--format", "json")
                ours, seconds = run_json(
                    SUBDISC,
                    "audit",
                    files[0],
                    "--original",
                    files[1],
                    "--control",
                    files[2],
                    *flags,
                )
                attacks = ours["inference"]["member_rows"]
                theirs, their_seconds = run_json(
                    peer, PEERS / "run_anonymeter.py", *files, secret, "--attacks", attacks
                )
            risks = map(shown, (ours["membership"], ours["inference"], theirs))
            row(name, title, ours["status"], *risks, seconds, their_seconds)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (verdicts, rare, scale, protect, synthetic)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--noise-runs", type=int, default=12)
    parser.add_argument("--runs", type=int, default=2, help="of each planted leak")
    parser.add_argument("--files", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--seeds", type=int, default=1, help="further audits of a protected file")
    chosen = parser.parse_args()
    parts[chosen.part](chosen)
