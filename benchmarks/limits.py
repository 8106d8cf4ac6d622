"""Switch off each tuned limit in turn, and print what that changes as a Markdown table.

    SUBDISC_DATA=/path/to/data python benchmarks/limits.py [SUITE...] [--only LIMIT]...

A limit that gains nothing here should be deleted. Each module of limit_suites/ is a suite, with:

    SWITCHED_OFF  for each constant, by its path below subdisc_sql, the value that disables it
    measure()     runs the suite's cases in this process, and returns its figures by name

A constant is replaced in the module that the path names, so code must read it from there when it
runs: as `limits.NAME`, and not after `from limits import NAME`.
"""

import argparse
import importlib
import logging
import pkgutil
import time
from pathlib import Path
from unittest.mock import patch

SUITES = [each.name for each in pkgutil.iter_modules([Path(__file__).with_name("limit_suites")])]


def timed(measure) -> dict[str, float]:
    started = time.process_time()
    return {**measure(), "CPU seconds": round(time.process_time() - started)}


def print_row(cells) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def run_suite(name: str, only: list[str]) -> None:
    suite = importlib.import_module(f"limit_suites.{name}")
    usual = timed(suite.measure)
    print(f"\n## {name}\n\nAn empty cell is as in the first row.\n")
    print_row(["Switched off", *usual])
    print_row(["---"] * (len(usual) + 1))
    print_row(["nothing", *(f"{value:.4g}" for value in usual.values())])
    for path, value in suite.SWITCHED_OFF.items():
        limit = path.rpartition(".")[2]
        if only and limit not in only:
            continue
        with patch(f"subdisc_sql.{path}", value):
            figures = timed(suite.measure)
        changed = ("" if figures[key] == usual[key] else f"{figures[key]:.4g}" for key in usual)
        print_row([f"`{limit}`", *changed])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--only", action="append", default=[], metavar="LIMIT")
    arguments = parser.parse_args()
    logging.getLogger("subdisc_sql").setLevel(logging.ERROR)
    for name in arguments.suites or SUITES:
        run_suite(name, arguments.only)


if __name__ == "__main__":
    main()
