"""Repeat Tables 1 to 5 of the fuzzy privacy paper, and print them as Markdown.

    SUBDISC_DATA=/path/to/data python benchmarks/reproduce_fuzzy_privacy.py [--repeats 1]

The data set is $SUBDISC_DATA/casc/census.csv, and the CART comparison needs the `sklearn` extra.
The paper is L. Troiano, L. J. Rodríguez-Muñiz, J. Ranilla and I. Díaz, "Interpretability of Fuzzy
Association Rules as means of Discovering Threaths to Privacy", CMMSE 2010.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import subdisc_sql as sd

SENSITIVE = "AGI"
FOLDS = 5
CLASSES = (3, 5, 7)
TERMS = (3, 5)
# Table 1: the highest accuracy, for each number of classes and, within it, of terms.
PAPER_FUZZY = {
    "farni": (60.65, 93.52, 37.04, 70.37, 31.94, 39.35),
    "fid3": (75.46, 93.06, 64.81, 72.22, 48.61, 56.48),
    "fprism": (50.93, 64.35, 8.80, 23.61, 3.70, 15.28),
}
PAPER_CRISP = {3: 99.31, 5: 86.57, 7: 81.94}
# Tables 3 to 5, by method and classes: NOR, TRL and ARL; then Comp, Part and Nauck's index.
PAPER_SIZES = {
    ("farni", 3): (5, 5, 1),
    ("fid3", 3): (5, 5, 1),
    ("farni", 5): (7, 10, 1.42),
    ("fid3", 5): (20, 51, 2.55),
    ("arni", 3): (6, 17, 2.8),
    ("arni", 5): (15, 51, 3.4),
}
PAPER_NAUCK = {
    ("farni", 3): (0.6, 0.25, 0.15),
    ("fid3", 3): (0.6, 0.25, 0.15),
    ("farni", 5): (0.5, 0.25, 0.12),
    ("fid3", 5): (0.1, 0.25, 0.02),
}

# A method, the number of classes, and the number of terms.
Cell = tuple[str, int, int]
Audits = Mapping[Cell, sd.Audit]


def run_cell(path: Path, repeats: int, cell: Cell) -> sd.Audit:
    method, classes, terms = cell
    grid = {"method": method, "classes": classes, "terms": terms}
    return sd.audit(path, SENSITIVE, **grid, folds=FOLDS, repeats=repeats, min_cell=1, threads=1)


def cart_accuracy(census: pd.DataFrame, audit: sd.Audit, leaves: int, repeats: int) -> float:
    from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
    from sklearn.tree import DecisionTreeClassifier

    classes = np.argmax([census.eval(str(each.range)) for each in audit.classes], axis=0)
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0)
    folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=repeats, random_state=0)
    return float(cross_val_score(tree, census.drop(columns=SENSITIVE), classes, cv=folds).mean())


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"## {title}\n")
    for cells in (headings, ["---", *["---:"] * (len(headings) - 1)], *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def percents(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]


def print_accuracy(audits: Audits, census: pd.DataFrame, repeats: int) -> None:
    rows = []
    for method, figures in PAPER_FUZZY.items():
        for (classes, terms), paper in zip(product(CLASSES, TERMS), figures, strict=True):
            [model] = audits[method, classes, terms].models
            ours = percents(model.accuracy, model.accuracy_best, paper / 100)
            rows.append([method, classes, terms, *ours])
    headings = ["Method", "Classes", "Terms", "Mean", "Best fold", "Paper's highest"]
    print_table("Table 1: accuracy of the fuzzy learners (%)", headings, rows)
    rows = []
    for classes, paper in PAPER_CRISP.items():
        audit = audits["arni", classes, TERMS[-1]]
        [model] = audit.models
        # The default rule is a leaf too.
        leaves = model.nor + 1
        cart = cart_accuracy(census, audit, leaves, repeats)
        ours = percents(model.accuracy, model.accuracy_best, paper / 100, cart)
        rows.append([classes, *ours, leaves])
    headings = ["Classes", "Mean", "Best fold", "Paper's highest", "CART mean", "CART leaves"]
    print_table("Table 2: accuracy of arni (%)", headings, rows)


def print_interpretability(audits: Audits) -> None:
    def rows(paper: Mapping[tuple[str, int], Sequence[float]], *names: str) -> Iterable[list[str]]:
        for (method, classes), figures in paper.items():
            [model] = audits[method, classes, TERMS[-1]].models
            pairs = zip((getattr(model, name) for name in names), figures, strict=True)
            yield [method, str(classes), *(f"{ours:.3g} ({theirs})" for ours, theirs in pairs)]

    print_table(
        "Tables 3 and 4: size of the rule base, with 5 terms (paper's in brackets)",
        ["Method", "Classes", "NOR", "TRL", "ARL"],
        rows(PAPER_SIZES, "nor", "trl", "arl"),
    )
    print_table(
        "Table 5: Nauck's index, with 5 terms (paper's in brackets)",
        ["Method", "Classes", "Comp", "Part", "Nauck"],
        rows(PAPER_NAUCK, "nauck_complexity", "nauck_partition", "nauck"),
    )


def print_culprits(audits: Audits) -> None:
    farni = [audits["farni", classes, TERMS[-1]] for classes in CLASSES]
    importance = [{each.column: each.importance for each in audit.columns} for audit in farni]
    print_table(
        "Importance of the columns",
        ["Column", *(f"{classes} classes" for classes in CLASSES)],
        ([name, *(f"{each[name]:.3f}" for each in importance)] for name in importance[0]),
    )
    for audit in farni[:2]:
        [model] = audit.models
        rules = "\n".join(rule.text for rule in model.rules)
        print(f"## Rules of farni, {model.classes} classes and 5 terms\n\n```\n{rules}\n```\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    path = Path(os.environ.get("SUBDISC_DATA", ""), "casc", "census.csv")
    if not path.is_file():
        parser.error("set SUBDISC_DATA to the folder that holds casc/census.csv")
    # The slowest first, so that the workers finish together.
    cells = [
        *product(["arni"], CLASSES[::-1], TERMS[-1:]),
        *product(PAPER_FUZZY, CLASSES[::-1], TERMS),
    ]
    started = time.monotonic()
    audits = {}
    with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(run_cell, path, arguments.repeats), cells)
        for cell, audit in zip(cells, results, strict=True):
            audits[cell] = audit
            print(f"{time.monotonic() - started:4.0f} s  {cell}", file=sys.stderr)
    print_accuracy(audits, pd.read_csv(path), arguments.repeats)
    print_interpretability(audits)
    print_culprits(audits)
    print(f"{FOLDS} folds x {arguments.repeats} repeats took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
