"""Aggregate related tables with featuretools and, if some rows are for testing, fit LightGBM."""

import argparse
import json
import warnings
from pathlib import Path

import featuretools as ft
import pandas as pd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("task", type=Path, help="the task.json that benchmarks/related.py wrote")
path = parser.parse_args().task
task = json.loads(path.read_text())
warnings.simplefilter("ignore")

main = task["tables"][0]
frames = {name: pd.read_parquet(path.parent / f"{name}.parquet") for name in task["tables"]}
outcome = frames[main].pop("y")
is_test = frames[main].pop("is_test") if "is_test" in frames[main] else None
keys = {parent: key for parent, key, _, _ in task["joins"]}
as_of = task["as_of"] and pd.Timestamp(task["as_of"])
entities = ft.EntitySet()
for name, frame in frames.items():
    time = task["times"].get(name)
    if time:
        frame[time] = pd.to_datetime(frame[time])
    entities.add_dataframe(
        frame,
        name,
        index=keys.get(name, "row"),
        make_index=name not in keys,
        time_index=time,
        logical_types=dict.fromkeys(frame.select_dtypes(["object", "string"]), "Categorical"),
    )
for join in task["joins"]:
    entities.add_relationship(*join)

parts = []
for window in [None, *task["windows"]]:
    recency = [] if window or not as_of else ["time_since_first", "time_since_last"]
    matrix, _ = ft.dfs(
        entityset=entities,
        target_dataframe_name=main,
        agg_primitives=task["aggregates"] + recency,
        trans_primitives=[],
        cutoff_time=as_of,
        include_cutoff_time=False,
        training_window=window and f"{window} days",
        max_depth=2,
    )
    parts.append(matrix.add_suffix(f" {window}"))
features = pd.concat(parts, axis=1)
found = {"features": features.shape[1]}

if is_test is not None:
    from lightgbm import LGBMClassifier
    from sklearn.metrics import roc_auc_score

    features = features.loc[frames[main][keys[main]]].reset_index(drop=True)
    features.columns = range(features.shape[1])
    numbers = features.select_dtypes(exclude="category").columns
    features[numbers] = features[numbers].astype(float)
    model = LGBMClassifier(n_estimators=300, learning_rate=0.03, colsample_bytree=0.5, verbose=-1)
    model.fit(features[~is_test], outcome[~is_test])
    found["auc"] = roc_auc_score(outcome[is_test], model.predict_proba(features[is_test])[:, 1])
print(json.dumps(found))
