"""Make a CSV file k-anonymous with anjana. Suppressed rows are written as blank rows.

Each column's hierarchy is written beside the output, as NAME.hierarchy.csv.
"""

import argparse
from pathlib import Path

import pandas as pd
from anjana.anonymity import k_anonymity


def hierarchy(values: pd.Series) -> dict[int, pd.Series]:
    """Ever fewer ranges of equal counts, or ever fewer of the commonest categories, then `*`."""
    is_number = pd.api.types.is_numeric_dtype(values)
    levels = [values]
    for count in (64, 32, 16, 8, 4, 2):
        if count < values.nunique() and is_number:
            levels.append(pd.qcut(values, count, duplicates="drop").astype(str))
        elif count < values.nunique():
            common = values.value_counts().index[: count - 1]
            levels.append(values.where(values.isin(common), "other"))
    levels.append(pd.Series("*", index=values.index))
    distinct = ~values.duplicated()
    return {
        at: level[distinct].astype(str).astype(object).reset_index(drop=True)
        for at, level in enumerate(levels)
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source")
parser.add_argument("output")
parser.add_argument("--quasi", nargs="+")
parser.add_argument("--k", type=int)
parser.add_argument("--suppression", type=float, help="the most rows to suppress, in percent")
arguments = parser.parse_args()

data = pd.read_csv(arguments.source)
quasi = data[arguments.quasi].fillna("missing")
hierarchies = {name: hierarchy(quasi[name]) for name in quasi}
for name, levels in hierarchies.items():
    path = Path(arguments.output).with_name(f"{name}.hierarchy.csv")
    pd.DataFrame(levels).to_csv(path, sep=";", header=False, index=False)
data[arguments.quasi] = quasi.astype(str).astype(object)
found = k_anonymity(
    data.assign(row=data.index),
    [],
    arguments.quasi,
    arguments.k,
    arguments.suppression,
    hierarchies,
)
found.set_index("row").reindex(data.index)[list(data)].to_csv(arguments.output, index=False)
