"""The constants of the fit that change its answers, each with its reason.

`python benchmarks/limits.py fit` switches off each one that was tuned. The size of the sample is
set in `inference.sampling`, and the bins of a column in `counting.residuals.grid`.
"""

# Which drivers are worth printing

# With the list, more would not fit on a screen.
MOST_DRIVERS = 10
# Beside one for missing values. More would not be taken in at a glance.
MOST_STEPS = 6
# Fewer rows have no figure worth printing.
FEWEST_ROWS_OF_A_STEP = 5
# Each step must explain this share of what is being explained.
LEAST_GAIN_PER_STEP = 0.002
# A cut that is less round, or a set that is longer, must explain this share more for each nat.
LEAST_GAIN_PER_CUT_NAT = 0.0003
# A step's level is fitted, which gains about this many nats on noise.
LEVEL_PENALTY = 0.5
# A longer set is written as "all but" the other steps' values, if that is shorter.
MOST_VALUES_SPELLED_OUT = 5
# Two columns are twins if their ranks correlate so well, and copies at the second figure.
TWIN_CORRELATION = 0.95
COPY_CORRELATION = 0.995
# The table's first twin is the driver, unless it gains this share less than the best.
TWIN_TOLERANCE = 0.05
# Two columns are no twins if one clearly explains this share less of the outcome than the other.
TWIN_GAP = 0.25
# Values that are alike read better together, so a further set must gain this many nats.
SET_STEP_PENALTY = 1.5
# A number with so many cuts stands in for a denominator if it explains this share of it.
FEWEST_CUTS_OF_AN_AMOUNT = 10
STAND_IN_SHARE = 2 / 3

# Terms that add are easier to read, so factors must explain this share more.
LEAST_GAIN_OF_FACTORS = 0.002

# Which pockets are worth printing

# A reader gets through about this share of the rows, on average.
SHARE_WORKED = 0.1
# A pocket must add this share to what such a reader catches.
LEAST_CATCH_OF_A_POCKET = 0.02
# Each of its conditions must add this share to the outcome that it holds beyond its threshold.
LEAST_GAIN_OF_A_CONDITION = 0.05
# Beside drivers, a condition must leave out this share of the rows of the others.
LEAST_NARROWING = 0.1
# The thresholds are what the model expects after these shares of the rows, from the highest.
POCKET_SHARES = (0.025, 0.05, 0.1, 0.2, 0.35)
# Each threshold gives so many candidates, each from a beam search of this width.
POCKETS_OF_A_THRESHOLD = 4
POCKET_BEAM = 6
# In the search for pockets, the model's expectation counts for this much, and the data the rest.
MODEL_SHARE = 0.5

# Which rules are worth printing

# On many rows almost any detail is significant. So for each nat of its description length, a rule
# must also explain this share of what is being explained.
LEAST_GAIN_PER_NAT = 0.004
# Among the rows of a rule's other conditions, a condition needs a log-likelihood ratio of this
# share of its description length. One that has less only steps round another rule.
LEAST_CONDITION_EVIDENCE = 0.5
# Two rules that cut the same column pay this share of what is explained, or a smooth trend would
# fill the list with thresholds. A number has no ceiling, so a further step tells more of it.
SHARED_CUT_PENALTY_OF_RATES = 0.015
SHARED_CUT_PENALTY_OF_NUMBERS = 0.002
# A rule on less than this share of the rows pays that penalty in proportion.
BROAD_SHARE = 0.05
# Of two rules that split the rows alike, that on the smaller side says more. This many nats for
# each share of the rows are enough to break the tie.
SIZE_PENALTY = 0.1
# With `--significance 1`, this much of each penalty is left, which prefers the simpler rule.
UNTESTED_PENALTY = 0.1
# The prior precision of a rule's coefficient, which keeps that of a pure segment finite.
RIDGE = 0.1
# With `--top 0`, the most rules of a class.
MOST_RULES = 100

# Which sets of values are worth printing

# A value's mean residual is shrunk as if it had this much more information, with none to show.
# Otherwise a rare value would join a set on the luck of its rows.
VALUE_SHRINKAGE = 5
# A set may not skip a value whose mean lies clearly between those of its own. Two means differ
# clearly if intervals of this many standard errors about them do not meet.
CLEAR_STANDARD_ERRORS = 2
# A negated set lists this many rows for each missing one, or it says "is present" in disguise.
LISTED_ROWS_PER_MISSING = 1

# Which columns and rows are searched

# Each column lengthens every statement. Half are those that say most by themselves.
MOST_COLUMNS = 48
# Of a table that is both long and wide, the sample has only this many columns.
MOST_SAMPLED_COLUMNS = 200
# Rules climb on a part of the sample: about so many cells, or at least so many rows. Half as
# many do where the evidence is ample.
CLIMBED_CELLS = 600_000
CLIMBED_ROWS = 25_000

# Which rules the search starts from

# The default `--budget`. On many rows, or with many classes, it is one of the next two over their
# number, so that counting takes about as long on any table.
BUDGET = 200_000
BUDGET_TIMES_ROWS = 1e10
BUDGET_TIMES_CLASSES = 2e6
# The budget never falls below these, the second where the rules are chosen on a sample.
LEAST_BUDGET, LEAST_BUDGET_ON_A_SAMPLE = 5_000, 20_000
# So many pairs and so many triples are proposed for each class,
PROPOSALS = 12
# and so many of them on the same columns, which would otherwise be variants of one segment.
PROPOSALS_ON_SAME_COLUMNS = 2
# A value of fewer rows is left to the climb, as it can hardly be narrowed down.
FEWEST_ROWS_TO_PROPOSE = 8

# How far the search goes

# There are so many rounds of climbing and choosing, and one more for every five rules wanted.
ROUNDS = 3
# The second of two classes only adds to the first one's rules, and gets this many.
FURTHER_ROUNDS = 2
# A round that adds less than this share to the log-likelihood explained is the last.
LEAST_PROGRESS = 0.01
# In a round, a rule changes at most this many conditions.
CLIMB_STEPS = 3
# A round climbs from so many single conditions, and from so many of the rules that lost before.
SINGLE_STARTS = 3
RETRIED_STARTS = 3
# It also climbs from so many pairs of a new driver's step and another condition.
STEP_STARTS = 4
# A rule is retried only if its rows overlap no chosen rule's by more than this.
MOST_OVERLAP_OF_RETRIED = 0.5
# A driver with less than this share of what is explained may be the shadow of a segment.
MINOR_SHARE = 0.15
# A round adds so many candidates for drivers to the pool, if they lack at most so many nats.
NEW_DRIVERS = 14
NEW_DRIVER_SHORTFALL = 2
# Beside the model's rules, a pool has this many. The patterns of their firings grow with it.
POOL_SIZE = 40
# Changes to a model are ranked by a quadratic approximation, and this many are then fitted.
MOVES_TRIED = 4
# A larger model is seldom a few distinct segments, and does not repay splits or unions.
MOST_RULES_TO_SPLIT = 6
MOST_RULES_OF_A_UNION = 6

# Other spellings of a rule

# The closest few say all that a reader needs.
MOST_ALTERNATIVES = 5
# A set with more values than this beyond the rule's own is no simpler way to say it.
MOST_EXTRA_VALUES = 4
