"""Write each row's cross-validated chance of each class, by LightGBM and logistic regression.

A label such as `20 to 29` is also given to them as a number.
"""

import argparse

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="a Parquet file whose column `secret` has the classes from 0")
parser.add_argument("output")
arguments = parser.parse_args()

data = pd.read_parquet(arguments.source)
secret = data.pop("secret").to_numpy()
parts = []
for name, values in data.items():
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.astype(float)
    else:
        numbers = values.astype(str).str.extract(r"(-?\d+\.?\d*)")[0].astype(float)
        numbers -= values.astype(str).str.startswith(("under", "before"))
    if numbers.nunique() > 1:
        parts.append(((numbers - numbers.mean()) / numbers.std()).fillna(0).rename(name))
    if values.nunique() <= 200:
        parts.append(pd.get_dummies(values, prefix=name, dummy_na=True, dtype=float))
features = pd.concat(parts, axis=1).to_numpy()
models = {
    "LightGBM": LGBMClassifier(
        n_estimators=200, learning_rate=0.03, num_leaves=12, n_jobs=1, verbose=-1
    ),
    "logistic": LogisticRegression(max_iter=1000),
}
folds = StratifiedKFold(5, shuffle=True, random_state=0)
np.savez(
    arguments.output,
    **{
        name: cross_val_predict(model, features, secret, cv=folds, method="predict_proba")
        for name, model in models.items()
    },
)
