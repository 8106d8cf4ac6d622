"""Orange's CN2-SD for y, and its accuracy on a second table."""

import argparse
import json
import time

import pandas as pd
from Orange.classification.rules import CN2SDUnorderedLearner
from Orange.data import Domain
from Orange.data.pandas_compat import table_from_frame

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
parser.add_argument("held_out")
parser.add_argument("depth", type=int)
given = parser.parse_args()

frame = pd.read_parquet(given.table)
frame = frame.astype(dict.fromkeys(frame.select_dtypes(object), "category"))
table = table_from_frame(frame)
features = [each for each in table.domain.attributes if each.name != "y"]
table = table.transform(Domain(features, table.domain["y"]))

start = time.perf_counter()
learner = CN2SDUnorderedLearner()
learner.rule_finder.search_algorithm.beam_width = 5
learner.rule_finder.general_validator.max_rule_length = given.depth
# Its faster setting: a few cut points for each column, not every distinct value.
learner.rule_finder.search_strategy.constrain_continuous = True
model = learner(table)
learnt = time.perf_counter()

# Orange takes a column with another list of categories for another column.
held_out = table_from_frame(pd.read_parquet(given.held_out).astype(frame.dtypes))
held_out = held_out.transform(table.domain)
answer = {
    "search_seconds": learnt - start,
    "accuracy": float((model(held_out) == held_out.Y).mean()),
    "rule_count": len(model.rule_list) - 1,  # less the default rule
    "scoring_seconds": time.perf_counter() - learnt,
}
print(json.dumps(answer))
