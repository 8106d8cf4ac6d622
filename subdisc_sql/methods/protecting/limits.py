"""The numbers that change what `protect` writes, each with its reason.

Its file must pass a fresh audit whatever these are, so they change only how much is kept, in what
form, and how soon. `benchmarks/limits.py protect` switches the tuned ones off.
"""

# --- Recodes that an analyst can use.

# The finest bands hold about so many rows. Their number lies between these two.
ROWS_PER_FINEST_BAND = 25
FEW_BANDS = 12
MOST_BANDS = 50
# A bottom or top code holds at least one of these shares of the rows, and is meant for at most so
# many times the rows of an inner band.
END_SHARES = (0.01, 0.05, 0.1, 0.2, 0.35)
WIDEST_END = 4
# A date is not released in more periods, unless those are years.
MOST_PERIODS = 2000
# Each merge weighs every pair of categories, which bounds their number.
MOST_RELEASED_CATEGORIES = 200
# From so many values, codes with a digit are cut short rather than merged.
FEWEST_CODES = 50
LONGEST_PREFIX = 6
# Likeness is judged on so many other columns.
MOST_LIKENESS_COLUMNS = 20
# A category clearly differs from the average from this chi-squared per row: as 57% from 50%.
DISTINCT_PROFILE = 0.02
# From this share of the rows, one that does is not merged into the majority.
SIZEABLE_MINORITY = 0.05

# --- The search.

# Each level costs an audit, so it holds at most this share of the last one's entropy: the first if
# it tells less about the secrets, and else the second.
ENTROPY_STEP_IF_SAFER = 0.9
ENTROPY_STEP = 0.7
# A ranking is judged on these top hundredths of the rows, with so many standard errors added.
TOP_HUNDREDTHS = (1, 2, 5, 10, 20)
RANKING_MARGIN = 1.5
# About how many tables an audit corrects for, for each column.
TRIES_PER_COLUMN = 12
# A rule set may use many columns, and a full audit is dear, so one in so many is coarsened at once.
COLUMNS_PER_STEP = 4
# Each audit costs more the wider the table is, so their number must not grow with it too.
QUICK_AUDITS_TO_RESTORE = 12
FULL_AUDITS_TO_RESTORE = 4
# A release whose written file fails so many audits is given up.
FRESH_AUDITS = 6

# --- What is said of the loss.

MOST_COMPARED_ROWS = 20_000
ASSOCIATIONS_SHOWN = 8
WEAKEST_ASSOCIATION = 0.1
