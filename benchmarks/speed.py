"""Time subdisc beside its peers, check that the answers agree, and print Markdown.

Environments, tables and results are made on first use and kept in benchmarks/.work/.
SUBDISC_DATA names the folder of public data sets; VIKAMINE needs Java, and pyfim a C compiler.
The exit code is 1 if a process failed or two answers differ.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.cases import CASES, GROUPS, ON_REQUEST, Case, Growth, jobs_of
from harness.environments import BENCHMARKS, WORK, warm_up_subdisc
from harness.jobs import ENOUGH_SECONDS, Job, measure
from harness.report import Results, faults, growth_points, markdown
from harness.results import latest_results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    known = ", ".join([*GROUPS, *CASES])
    add("cases", nargs="*", metavar="CASE", help=f"all but {ON_REQUEST[0]} by default: {known}")
    add("--scale", type=float, default=1.0, help="multiply each table's rows by this, for a trial")
    add("--repeats", type=int, default=3, help=f"our runs of a job, until {ENOUGH_SECONDS} s pass")
    add("--peer-repeats", type=int, default=1, help="the same for a peer")
    add("--timeout", type=float, help="seconds for a process (480; 240 for a covering peer)")
    add("--side", choices=("ours", "peers"), help="measure one side, and keep the other's results")
    add("--resume", action="store_true", help="skip the jobs that have a result")
    add("--prepare", action="store_true", help="only make the environments and tables")
    add("--print", action="store_true", help="only print the results so far")
    add("--results", type=Path, default=WORK / "results.jsonl", help="the file of results")
    given = parser.parse_args()
    named = given.cases or [name for name in CASES if name not in ON_REQUEST]
    given.cases = [*dict.fromkeys(each for name in named for each in GROUPS.get(name, [name]))]
    if unknown := [name for name in given.cases if name not in CASES]:
        parser.error(f"no case is called {unknown[0]}; there are {known}")
    if min(given.repeats, given.peer_repeats) < 1:
        parser.error("a job needs at least one run")
    if not (given.print or os.environ.get("SUBDISC_DATA")):
        parser.error("set SUBDISC_DATA to the folder of public data sets")
    return given


def jobs_to_run(cases: Sequence[Case | Growth], given: argparse.Namespace) -> list[Job]:
    """Where a growth curve shares a job with a comparison, the comparison's settings hold."""
    every = [job for case in cases for job in jobs_of(case)]
    jobs = {job.name: job for job in every}
    jobs |= {job.name: job for job in every if job.is_traced}
    earlier = latest_results(given.results, given.scale) if given.resume else {}
    return [
        job
        for name, job in jobs.items()
        if given.side in (None, "peers" if job.is_peer else "ours")
        and (name not in earlier or earlier[name].error)
    ]


def run(jobs: Sequence[Job], given: argparse.Namespace) -> None:
    for number, job in enumerate(jobs, 1):
        print(f"{number} of {len(jobs)}: {job.name}: ", end="", file=sys.stderr, flush=True)
        repeats = given.peer_repeats if job.is_peer else given.repeats
        for result in measure(job, given.scale, repeats, given.timeout or job.timeout):
            result.append_to(given.results)
        times = ", ".join(f"{seconds:.2f} s" for seconds in result.times)
        print(result.error or times + " (stopped)" * result.timed_out, file=sys.stderr)


def plot_growth(results: Results, scale: float) -> None:
    """Only complete curves at full size replace the manual's plot."""
    growths = [case for case in CASES.values() if isinstance(case, Growth)]
    if all(len(growth_points(each, results, scale)) == len(each.points) for each in growths):
        from harness.plot import draw

        folder = BENCHMARKS.parent / "docs" / "images" if scale == 1 else WORK
        draw(growths, results, scale, folder / "speed.png")


def main() -> int:
    given = parse_arguments()
    cases = [CASES[name] for name in given.cases]
    if not given.print:
        jobs = jobs_to_run(cases, given)
        for job in jobs:
            job.command(given.scale)
        warm_up_subdisc()
        if given.prepare:
            return 0
        run(jobs, given)
    results = latest_results(given.results, given.scale)
    print(markdown(cases, results, given.scale), flush=True)
    found = dict.fromkeys(faults(cases, results))
    for fault in found:
        print(fault, file=sys.stderr)
    if any(isinstance(case, Growth) for case in cases):
        plot_growth(results, given.scale)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
