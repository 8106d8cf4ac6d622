"""What is measured, against what, and the target."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from .agreement import Answer, no_worse_qualities, same_general_rules, same_qualities
from .environments import PEERS
from .jobs import Job
from .tables import Copies, PublicFile, Source, Table

MILLION = 1_000_000
GB = 10**9


@dataclass(frozen=True)
class Case:
    """Our time is set against the fastest of `others`.

    The target is to be `faster` times as fast, or to take at most `within` times as long.
    `memory_share` is a share of that other's peak.
    """

    work: str
    ours: Job
    others: tuple[Job, ...] = ()
    faster: float | None = None
    within: float | None = None
    most_bytes: float | None = None
    memory_share: float | None = None
    check: Callable[[Answer, Answer], str | None] | None = None


@dataclass(frozen=True)
class Growth:
    """One job for each value along an axis."""

    axis: str
    work: str
    points: dict[int, Job]


def _label(table: Table) -> str:
    rows = f"{table.rows // MILLION}M" if table.rows >= MILLION else f"{table.rows // 1000}k"
    return " ".join(filter(None, [table.name, rows, table.derived]))


def _subdisc(name: str, command: str, source: Source, flags: str = "") -> Job:
    return Job(name, "subdisc", (command, source, *flags.split()))


def _default(name: str, source: Source) -> Job:
    return replace(_subdisc(name, "mine", source), is_traced=True)


def _search(name: str, table: Table, flags: str) -> Job:
    return replace(_subdisc(name, "mine", table, f"{flags} --format json"), is_traced=True)


def _top_10(table: Table, depth: int, variant: str = "", flags: str = "") -> Job:
    label = "" if table.derived == "numeric" else "--target-class yes"
    return _search(
        f"top 10, {_label(table)}, depth {depth}{variant}",
        table,
        f"--method top-k --top 10 --depth {depth} {label} --raw --no-store {flags}",
    )


def _peer(tool: str, table: Table, depth: int, flags: str = "") -> Job:
    name = f"{tool}, {_label(table)}, depth {depth}"
    return Job(name, tool, (table, str(depth), *flags.split()))


def _covering(method: str, peer: str, *peer_arguments: str) -> Case:
    """Both sides learn from 100,000 rows and are scored on 20,000 others."""
    train, held_out = (Table("census", 120_000, part) for part in ("train", "held-out"))
    ours = _search(f"{method}, census 100k", train, f"--method {method}")
    theirs = Job(f"{peer}, census 100k", peer, (train, held_out, *peer_arguments), timeout=240)
    return Case(f"`{method}`, census 100k", replace(ours, held_out=held_out), (theirs,), faster=10)


def _growth(axis: str, work: str, points: dict[int, Job]) -> Growth:
    once = {at: replace(job, is_traced=False, most_repeats=1) for at, job in points.items()}
    return Growth(axis, work, once)


def _first_columns(count: int) -> Job:
    ignored = " ".join(f"--ignore c{column:02}" for column in range(count, 40))
    return _top_10(_WIDE, 2, f", {count} columns" if ignored else "", ignored)


def _tree(table: Table) -> Job:
    return Job(f"pandas and a LightGBM tree, {_label(table)}", "tree", (table,))


def _grouped_pass(table: Table) -> Job:
    return Job(f"one grouped pass, {_label(table)}", "python", (PEERS / "grouped_pass.py", table))


def _copies(rows: str, count: int) -> Case:
    """Time that is linear in the rows is at most `count` times that of one copy."""
    job = _subdisc(f"mine, census {rows}", "mine", Copies(_CENSUS_10M, count))
    return Case(
        f"`subdisc mine`, census {rows} ({count} copies of 10M)",
        replace(job, timeout=60 * count, most_repeats=1),
        (_MINE_10M,),
        within=count,
        most_bytes=2 * GB,
    )


_CATEGORIES, _CATEGORIES_10M = Table("census-cat", MILLION), Table("census-cat", 10 * MILLION)
_AMOUNTS, _WIDE = Table("census-cat", MILLION, "numeric"), Table("wide", MILLION)
_CENSUS, _CENSUS_10M = Table("census", MILLION), Table("census", 10 * MILLION)
# Each runs the one of its exact algorithms that was fastest on a sample of that table.
_PYSUBGROUP = _peer("pysubgroup", _CATEGORIES, 4, "--algorithm apriori")
_PYSUBGROUP_10M = _peer("pysubgroup", _CATEGORIES_10M, 4, "--algorithm apriori")
_PYSUBGROUP_WIDE = _peer("pysubgroup", _WIDE, 2, "--algorithm dfs")
_PYSUBGROUP_AMOUNTS = _peer("pysubgroup", _AMOUNTS, 3, "--numeric --algorithm apriori")
_MINE_SMALL = _default("mine, german.csv", PublicFile("uci/german.csv"))
_MINE_1M = _default("mine, census 1M", _CENSUS)
_MINE_10M = _subdisc("mine, census 10M", "mine", _CENSUS_10M)
_THREADS = [count for count in (1, 2, 4, 8, 16, 32) if count <= (os.cpu_count() or 1)]

# The slowest come last, so that a run that is cut short has measured the most.
CASES: dict[str, Case | Growth] = {
    "start-up": Case(
        "`subdisc mine`, a CSV of 1,000 rows",
        _MINE_SMALL,
        (Job("imports alone", "python", ("-c", "import duckdb, sqlglot, numpy, typer")),),
        within=2.5,
    ),
    "top-k": Case(
        "top 10, census-cat 1M, depth 4",
        _top_10(_CATEGORIES, 4),
        (_PYSUBGROUP,),
        faster=20,
        check=same_qualities,
    ),
    "top-k-vikamine": Case(
        "top 10, census-cat 1M, depth 4",
        _top_10(_CATEGORIES, 4),
        (_peer("vikamine", _CATEGORIES, 4),),
        faster=20,
        check=same_qualities,
    ),
    "default": Case("`subdisc mine`, census 1M", _MINE_1M, (_tree(_CENSUS),), faster=1.5),
    "floor": Case(
        "top 10, census-cat 10M, depth 4",
        _top_10(_CATEGORIES_10M, 4),
        (_grouped_pass(_CATEGORIES_10M),),
        within=3,
    ),
    "wide": Case(
        "top 10, wide 1M, depth 2",
        _top_10(_WIDE, 2),
        (_PYSUBGROUP_WIDE,),
        faster=11.5,
        check=same_qualities,
    ),
    "wide-deep": Case(
        "top 10, wide 1M, depth 3",
        _top_10(_WIDE, 3),
        (_PYSUBGROUP_WIDE,),
        faster=5,
        check=no_worse_qualities,
    ),
    "all-rules": Case(
        "every class rule, census-cat 1M, depth 4",
        _search(
            "all rules, census-cat 1M, depth 4",
            _CATEGORIES,
            "--method apriori-sd --preset paper --depth 4 --select all --no-store",
        ),
        (_peer("pyfim", _CATEGORIES, 4),),
        faster=2,
        check=same_general_rules,
    ),
    "numeric": Case(
        "numeric target, top 10, census-cat 1M, depth 3",
        _top_10(_AMOUNTS, 3),
        (_PYSUBGROUP_AMOUNTS,),
        faster=10,
        check=same_qualities,
    ),
    "default-floor": Case(
        "`subdisc mine`, census 10M", _MINE_10M, (_grouped_pass(_CENSUS_10M),), within=4
    ),
    "evaluate": Case(
        "`subdisc evaluate`, ten folds of census 1M",
        _subdisc("evaluate, census 1M", "evaluate", _CENSUS),
        (_MINE_1M,),
        within=6,
    ),
    "evaluate-small": Case(
        "`subdisc evaluate`, ten folds of 1,000 rows",
        _subdisc("evaluate, german.csv", "evaluate", PublicFile("uci/german.csv")),
        (_MINE_SMALL,),
        within=6,
    ),
    "audit": Case(
        "`subdisc audit`, the CASC census of 1,080 rows",
        _subdisc("audit, CASC census", "audit", PublicFile("casc/census.csv"), "--sensitive AGI"),
        (_MINE_SMALL,),
        within=2,
    ),
    "protect": Case(
        "`subdisc protect`, 3,000 rows of census",
        _subdisc(
            "protect, census 3k", "protect", Table("census", 3000), "--sensitive y --output out.csv"
        ),
        (_MINE_SMALL,),
        within=5,
    ),
    "rows": _growth(
        "rows",
        "census-cat, depth 4",
        {10**power: _top_10(Table("census-cat", 10**power), 4) for power in range(4, 8)},
    ),
    "columns": _growth(
        "columns", "wide 1M, depth 2", {count: _first_columns(count) for count in (5, 10, 20, 40)}
    ),
    "depth": _growth(
        "depth", "census-cat 1M", {depth: _top_10(_CATEGORIES, depth) for depth in range(1, 7)}
    ),
    "threads": _growth(
        "threads",
        "wide 1M, depth 2",
        {n: _top_10(_WIDE, 2, f", --threads {n}", f"--threads {n}") for n in _THREADS},
    ),
    "top-k-10m": Case(
        "top 10, census-cat 10M, depth 4",
        _top_10(_CATEGORIES_10M, 4),
        (_PYSUBGROUP_10M,),
        faster=80,
        memory_share=0.1,
        check=same_qualities,
    ),
    "cn2-sd": _covering("cn2-sd", "orange", "3"),
    "ripper": _covering("ripper", "wittgenstein"),
    "audit-1m": Case(
        "`subdisc audit`, incomes 1M",
        _subdisc("audit, incomes 1M", "audit", Table("incomes", MILLION), "--sensitive AGI"),
        (_MINE_1M,),
        within=5,
        most_bytes=2 * GB,
    ),
    "default-10m": Case("`subdisc mine`, census 10M", _MINE_10M, (_tree(_CENSUS_10M),), faster=4),
    "default-100m": _copies("100M", 10),
    "default-1b": _copies("1B", 100),
}
# It takes about as long as all the others together, so it runs only when it is named.
ON_REQUEST = ("default-1b",)
# Names for several cases. `headline` has the speed of the default, and that of the exact search.
GROUPS = {
    "headline": (
        *("start-up", "default", "default-floor", "default-10m"),
        *("audit", "protect", "top-k", "wide"),
    )
}


def jobs_of(case: Case | Growth) -> list[Job]:
    return list(case.points.values()) if isinstance(case, Growth) else [case.ours, *case.others]
