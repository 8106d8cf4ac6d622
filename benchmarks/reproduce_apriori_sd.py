"""Repeat the comparison of five rule learners in the APRIORI-SD paper, and print it as Markdown.

    SUBDISC_DATA=/path/to/data python benchmarks/reproduce_apriori_sd.py
    ... --method defaults --datasets heart,vote --folds 5 --set vote=logistic

The data sets are read from $SUBDISC_DATA/uci/NAME.csv, with the class last. The figures in
apriori_sd_paper.csv are those of the appendix of B. Kavšek, N. Lavrač and V. Jovanoski,
"APRIORI-SD: Adapting Association Rule Learning to Subgroup Discovery", IDA 2003.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import pandas as pd

import subdisc_sql as sd
from subdisc_sql.inference.tests import paired_p_value

PAPER_METHODS = ("apriori-sd", "apriori-c", "ripper", "cn2", "cn2-sd")
SETTINGS: dict[str, dict[str, Any]] = {
    **{method: {"method": method, "preset": "paper"} for method in PAPER_METHODS},
    "no-refine": {"refine": False},
    "best": {"raw": True, "vote": "logistic", "top": 3},
    "defaults": {},
}
USUAL = [name for name in SETTINGS if name != "defaults"]
DATASETS = (
    *("australian", "breast-w", "bridges-td", "chess", "diabetes", "echo", "german", "heart"),
    *("hepatitis", "hypothyroid", "ionosphere", "iris", "tic-tac-toe", "vote", "balance", "car"),
    *("glass", "image", "soya", "waveform", "wine"),
)
# Categories that the files spell as integers.
CATEGORICAL = {
    "australian": ["A1", "A4", "A5", "A6", "A8", "A9", "A11", "A12"],
    "bridges-td": ["LOCATION"],
    "echo": ["pericard_effusion"],
    "heart": [
        *("sex", "chest", "fasting_blood_sugar", "resting_electrocardiographic_results"),
        *("exercise_induced_angina", "thal"),
    ],
}
# Each of our figures, with its heading, the paper's column beside it, and its decimals.
FIGURES = {
    "accuracy": ("Accuracy", "accuracy", 1),
    "auc": ("AUC", "auc", 1),
    "n_rules": ("Rules", None, 1),
    "n_rules_with_default": ("Rules with the default", "size", 1),
    "coverage": ("Coverage", None, 2),
    "coverage_with_default": ("Coverage with the default", "coverage", 2),
    "significance": ("Likelihood ratio", None, 1),
}
PAIRED = ("accuracy", "auc", "n_rules", "coverage")


def evaluate(path: Path, setting: str, options: Mapping[str, Any]) -> dict[str, Any]:
    started = time.process_time()
    given = {**SETTINGS[setting], "categorical": CATEGORICAL.get(path.stem), **options}
    [result] = sd.evaluate(path, threads=1, **given).to_dict()["results"]
    return {
        **{figure: result[figure] for figure in FIGURES},
        "dataset": path.stem,
        "method": setting,
        "accuracy": 100 * result["accuracy"],
        # The paper gives the AUC of two-class sets only.
        "auc": 100 * result["auc"] if len(result["classes"]) == 2 else float("nan"),
        "seconds": time.process_time() - started,
    }


def run_all(arguments: argparse.Namespace, folder: Path) -> pd.DataFrame:
    """One row for each data set and setting, with the paper's figures as `paper_*`."""
    paths = [folder / f"{name}.csv" for name in arguments.datasets]
    options = {"folds": arguments.folds, **dict(arguments.set)}
    rows = []
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        futures = [
            pool.submit(evaluate, path, setting, options)
            for path in sorted(paths, key=lambda path: -path.stat().st_size)
            for setting in arguments.method
        ]
        try:
            for future in as_completed(futures):
                rows.append(future.result())
                done = "{dataset}, {method}: {seconds:.1f} s".format(**rows[-1])
                print(f"[{len(rows)}/{len(futures)}] {done}", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
    keys = ["dataset", "method"]
    ours = pd.DataFrame(rows).set_index(keys)
    paper = pd.read_csv(Path(__file__).with_name("apriori_sd_paper.csv"), index_col=keys)
    results = ours.join(paper.add_prefix("paper_"))
    results["paper_auc"] = results["paper_auc"].where(results["auc"].notna())
    return results.reindex(pd.MultiIndex.from_product([arguments.datasets, arguments.method]))


def cell(row: "pd.Series[float]", figure: str) -> str:
    """Our figure, with the paper's in brackets."""
    _, paper_column, decimals = FIGURES[figure]
    theirs = row.get(f"paper_{paper_column}")
    ours = "" if pd.isna(row[figure]) else f"{row[figure]:.{decimals}f}"
    return ours if pd.isna(theirs) else f"{ours} ({theirs:.{decimals}f})"


def record_against(results: pd.DataFrame, figure: str, method: str, first: str) -> str:
    table = results[figure].unstack()
    differences = (table[method] - table[first]).dropna().round(9)
    gains = -differences if figure == "n_rules" else differences
    p_value = paired_p_value(differences.tolist())
    tally = f"{(gains > 0).sum()}-{(gains < 0).sum()}-{(gains == 0).sum()}"
    return tally if p_value is None else f"{tally}, p = {p_value:.3f}"


def print_table(title: str, headings: list[str], rows: Iterable[list[str]]) -> None:
    print(f"## {title}\n")
    for cells in (headings, ["---", *["---:"] * (len(headings) - 1)], *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def print_results(results: pd.DataFrame, methods: list[str], datasets: list[str]) -> None:
    by_method = results.groupby(level=1)
    means, seconds = by_method.mean(), by_method["seconds"].sum()
    print_table(
        f"Means over {len(datasets)} data sets (AUC: those with two classes; paper in brackets)",
        ["Method", *(heading for heading, _, _ in FIGURES.values()), "CPU seconds"],
        (
            [each, *(cell(means.loc[each], figure) for figure in FIGURES), f"{seconds[each]:.0f}"]
            for each in methods
        ),
    )
    if methods[1:]:
        print_table(
            f"Data sets won, lost and drawn against {methods[0]} (fewer rules win)",
            ["Method", *(FIGURES[figure][0] for figure in PAIRED)],
            (
                [each, *(record_against(results, figure, each, methods[0]) for figure in PAIRED)]
                for each in methods[1:]
            ),
        )
    for figure, (heading, paper_column, _) in FIGURES.items():
        if paper_column:
            rows = (
                [name, *(cell(results.loc[name, m], figure) for m in methods)] for name in datasets
            )
            print_table(heading, ["Data set", *methods], (row for row in rows if any(row[1:])))


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.replace("-", "_"), json.loads(value)
    except json.JSONDecodeError:
        return name.replace("-", "_"), value


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--method", action="append", choices=SETTINGS, help="repeatable")
    parser.add_argument("--datasets", default=",".join(DATASETS), help="names, with commas")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=option,
        metavar="OPTION=VALUE",
        help="an option of subdisc_sql.evaluate for every method, such as raw=true; repeatable",
    )
    parser.add_argument("--csv", type=Path, help="also write every figure to this file")
    arguments = parser.parse_args()
    arguments.method = list(dict.fromkeys(arguments.method or USUAL))
    arguments.datasets = list(dict.fromkeys(arguments.datasets.split(",")))
    if "SUBDISC_DATA" not in os.environ:
        parser.error("set SUBDISC_DATA to the folder that holds uci/")
    folder = Path(os.environ["SUBDISC_DATA"]) / "uci"
    if absent := [name for name in arguments.datasets if not (folder / f"{name}.csv").exists()]:
        parser.error(f"{folder} lacks {', '.join(absent)}")
    started = time.monotonic()
    results = run_all(arguments, folder)
    if arguments.csv:
        results.to_csv(arguments.csv, index_label=["dataset", "method"])
    print_results(results, arguments.method, arguments.datasets)
    minutes = (time.monotonic() - started) / 60
    print(f"{arguments.folds}-fold, {arguments.jobs} processes, {minutes:.1f} minutes.")


if __name__ == "__main__":
    main()
