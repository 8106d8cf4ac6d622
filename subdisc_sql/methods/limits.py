"""The constants that change the answers of the papers' methods, each with its reason.

`python benchmarks/limits.py learners` switches off each one that is ours and was tuned. The fit
has its own, in `fitting.limits`, and the defaults of options are in `model.methods`.
"""

# The filters of apriori-sd, top-k and beam

# A condition added to a rule is the best of about this many on each column, and is tested so.
CONDITIONS_PER_COLUMN = 10
# On a large table even a condition that excludes next to nothing is significant, so it must
# exclude this share of the rule's rows.
LEAST_EXCLUDED = 0.02

# apriori-c

# Without `--min-confidence`, the paper's threshold is tried first.
PAPER_CONFIDENCE = 0.8
# Then a rule must multiply its class's odds by this much. For two even classes that is the same
# threshold, and it still means something for a rare one.
LEAST_ODDS_RATIO = 4

# cn2

# So little that coverage only decides between rules of all but equal entropy.
COVERAGE_BONUS = 1e-6

# ripper

# A condition that leaves fewer positives would describe a single row.
LEAST_POSITIVES = 2
# Cohen's limit on how far the description length may rise above its lowest, in bits.
SURPLUS_BITS = 64
# The growing rows, two thirds of all, must meet this much of a size limit. The margin is there
# because one rule that falls short on all the rows ends its class's search.
GROWING_SHARE_OF_LIMITS = 0.75

# The fuzzy learners, and arni

# Without `--min-size`, a rule covers this many rows, or 1% of a smaller table.
FEWEST_ROWS = 5
# In a smaller table few splits could beat chance, so none is asked to.
FEWEST_ROWS_TO_TEST = 100
# Only the largest nodes of a tree's level are split, as each one lengthens the statement.
MOST_SPLITS_PER_LEVEL = 48
# A rule for a class that the method overlooked must beat chance at these odds.
RESCUE_ODDS = 20
# Rules are chosen from this many of the purest, since each round votes with every one.
MOST_CANDIDATES = 200
# A chosen rule must put right this share of the rows, or the list would grow with the table.
LEAST_CORRECTED = 0.002
# Each attempt of fprism must cover this share of its class, which bounds their number.
LEAST_CLASS_SHARE = 0.05
# It leaves a class once this many attempts have stayed below `--truth`.
MOST_FAILURES = 2
