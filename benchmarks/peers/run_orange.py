"""Orange's CN2-SD for y with subdisc's limits, and its accuracy on a second table."""

import argparse
import json
import time
from collections import Counter

import pandas as pd
from Orange.classification.rules import CN2SDUnorderedLearner
from Orange.data import Domain
from Orange.data.pandas_compat import table_from_frame

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
parser.add_argument("held_out")
parser.add_argument("depth", type=int)
parser.add_argument("--rules", type=int, default=3, help="per class: subdisc finds 3 on census")
given = parser.parse_args()

frame = pd.read_parquet(given.table)
frame = frame.astype(dict.fromkeys(frame.select_dtypes(object), "category"))
table = table_from_frame(frame)
features = [each for each in table.domain.attributes if each.name != "y"]
table = table.transform(Domain(features, table.domain["y"]))

start = time.perf_counter()
# subdisc's defaults: no `!=`, a beam of 5, and a test at the 1% level.
learner = CN2SDUnorderedLearner(restrict_equality=True)
learner.rule_finder.search_algorithm.beam_width = 5
learner.rule_finder.significance_validator.default_alpha = 0.01
learner.rule_finder.general_validator.max_rule_length = given.depth
# Its faster setting: a few cut points for each column, not every distinct value.
learner.rule_finder.search_strategy.constrain_continuous = True
searches = Counter()


def has_enough_rules(_rows, _classes, _weights, target_class, _domain):
    """Left alone, Orange goes on until a whole class weighs less than one row."""
    searches[target_class] += 1
    return searches[target_class] > given.rules


learner.data_stopping = has_enough_rules
model = learner(table)
learnt = time.perf_counter()

# Orange votes with the covering weights that a rule was found under, so its later rules vote
# against their own class. Like subdisc's, they get the votes of the unweighted rows here.
imputed = table.transform(model.domain)
for rule in model.rule_list:
    rule.filter_and_store(imputed.X, imputed.Y.astype(int), None, rule.target_class)
    rule.create_model()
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
