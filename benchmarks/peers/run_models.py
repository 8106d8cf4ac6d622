"""Predict `y` in the second half of a table from the first, by LightGBM, FIGS and an EBM."""

import argparse
import warnings

import pandas as pd
from imodels import FIGSClassifier, FIGSRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from lightgbm import LGBMClassifier, LGBMRegressor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", help="a Parquet file")
parser.add_argument("predictions", help="the Parquet file to write")
arguments = parser.parse_args()
warnings.simplefilter("ignore")

frame = pd.read_parquet(arguments.table)
y, half = frame.pop("y"), len(frame) // 2
is_class = y.dtype == bool
frame.columns = [f"x{at}" for at in range(frame.shape[1])]
frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
numbers = pd.get_dummies(frame).astype(float)
numbers = numbers.fillna(numbers.min() - 1).to_numpy()

boosting = {"n_estimators": 200, "learning_rate": 0.05, "n_jobs": 1, "verbose": -1}
# The EBM's own settings, with 14 bags, take a hundred times as long.
small = {"outer_bags": 1, "interactions": 10, "learning_rate": 0.04, "max_rounds": 500, "n_jobs": 1}
small |= {"smoothing_rounds": 50, "interaction_smoothing_rounds": 20, "max_bins": 256}
models = {
    "LightGBM": ((LGBMRegressor, LGBMClassifier)[is_class](**boosting), frame),
    "FIGS": ((FIGSRegressor, FIGSClassifier)[is_class](max_rules=25), numbers),
    "EBM": (
        (ExplainableBoostingRegressor, ExplainableBoostingClassifier)[is_class](**small),
        frame,
    ),
}
predictions = {}
for name, (model, features) in models.items():
    model.fit(features[:half], y[:half].to_numpy() * 1)
    unseen = features[half:]
    predictions[name] = model.predict_proba(unseen)[:, 1] if is_class else model.predict(unseen)
pd.DataFrame(predictions).to_parquet(arguments.predictions)
