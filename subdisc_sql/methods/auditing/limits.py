"""The numbers that change what an audit answers, each with its reason.

Numbers that change only the speed, or absorb rounding, stay beside their code.
"""

import numpy as np

# --- What counts as a leak. These are policy, and the manual states them.

# The chance of a false alarm, which all attacks share.
ALPHA = 0.05
# A class of half the rows cannot have a lift of 2, yet a group that is all of it is given away. A
# group is near certain from this confidence. Above the share `COMMON_CLASS` it must be purer.
NEAR_CERTAIN = 0.95
COMMON_CLASS = 0.75
# Any weak correlation shows strongly in a number's extremes, so they leak only at this many times
# the usual lift.
LIFT_OF_EXTREMES = 5
# The extremes are this share of the rows at either end, but so many rows in a smaller table. In a
# table of fewer rows still, they would hardly be extreme.
EXTREME_SHARE = 0.01
EXTREME_ROWS = 20
FEWEST_ROWS_FOR_EXTREMES = 400
# Whether a value is missing is audited from so many blanks; fewer could show no pattern.
FEWEST_BLANKS = 3
# With fewer rows outside the commonest class no attack could succeed, so none failing is no
# comfort.
FEWEST_ROWS_OF_OTHER_CLASSES = 20
# A formula is right about a row if it misses by at most this part of the value, or of the spread.
FORMULA_TOLERANCE = 0.01
# A formula is exact if it is right about this share of the rows, or explains it of the variance.
EXACT_FORMULA_SHARE = 0.99
# If the shared columns of two releases join fewer rows, a reader may do better on some of them.
LEAST_JOINED_SHARE = 0.8
# A row is taken for a member if it is nearer to the release than all but this share of controls.
FALSE_CLAIMS = 0.05
# The nearest released row gives a number away if it is within this many standard deviations.
NEAREST_ROW_TOLERANCE = 0.1
# A control is refused if this share of its rows, beyond natural twins, is in the original.
MOST_SHARED_WITH_CONTROL = 0.1

# A key names people or households if its values are this share of its rows.
KEY_SHARE = 0.2
# A column with a person's name, such as `user`, is a category if it has fewer values.
FEWEST_PEOPLE = 10
# From this agreement within a person (Cohen's kappa), one row gives their others away. The reader
# is not taken to know any, so only one row of each is attacked.
LEAST_AGREEMENT = 0.1
# Uniqueness is sought on so many columns, among so many with the most values. A number with more
# values than the last limit is a measurement, which an outsider would not know exactly.
MOST_KEY_COLUMNS = 3
MOST_KEY_CANDIDATES = 7
MOST_KNOWN_NUMBERS = 120

# --- Guards against false alarms. `benchmarks/limits.py audit` switches each off.

# Rows that teach and test each other are right or wrong together, so a learner's held-out rows
# count for this much in a test.
HELD_OUT_ROW_WEIGHT = 0.5
# Cells such as households are each too small to stand out. They are judged together if they average
# under so many rows, and there are so many. One large cell on the border would dilute a real leak.
SMALL_CELL_ROWS = 30
FEWEST_SMALL_CELLS = 50
# A smaller subgroup would be pure by chance, and take the place of a real one.
SMALLEST_SUBGROUP = 5

# --- What the attacks reach. Each bounds the work, and may hide a leak that lies beyond it.

# The rows at the base rates that a lookup adds to each cell. The best on held-out rows is used.
PRIOR_ROWS = np.array([0.01, 0.25, 1, 4, 16, 64, 256, 4096])[:, None]
# The rule learners select no rule on under 0.2% of the rows, so a sample of this size will do.
MOST_LEARNED_ROWS = 20_000
# A formula has few weights, and the other rows are better spent on testing it.
MOST_FITTED_ROWS = 2000
# Pairs grow with the square of the columns, so only the most telling are paired.
MOST_PAIRED_COLUMNS = 64
# The cells of one table that may come back from the database.
MOST_CELLS = 100_000
# A number or a date may be a code, such as a postcode, so up to so many values it is also tabulated
# by value: alone, and in pairs.
MOST_NUMBER_CODES = 10_000
MOST_PAIRED_CODES = 200
# Ranges hold about so many rows, enough to show a rate. A number has at most so many ranges in a
# pair, and so many alone.
ROWS_PER_RANGE = 40
MOST_PAIRED_RANGES = 12
MOST_FINE_RANGES = 32
# A column is an identifier if this share of its values differ, in at least so many rows.
NEARLY_UNIQUE = 0.9
FEWEST_ROWS_OF_AN_IDENTIFIER = 20
# With fewer repeated values, a lookup by value has next to no row to learn from.
FEWEST_REPEATS = 4
# Text with more values may be a code, whose first so many characters say where it is from.
MOST_PLAIN_CATEGORIES = 50
PREFIX_LENGTHS = (2, 3, 4, 6)
# A formula needs the products of every pair of numbers, and again for each trimming.
MOST_NUMBERS = 200
MOST_NUMBERS_TRIMMED = 50
# Products within a sum are sought among so many numbers, and ratios among half as many. Each of up
# to so many must explain this share of what the others leave.
MOST_MIXED_NUMBERS = 24
MOST_MIXED_TERMS = 3
LEAST_TERM_GAIN = 0.15
# Text with more values is not read as ranges.
MOST_RANGE_LABELS = 1000
# A file that is sorted within groups shows it only among about so many neighbouring rows.
NEIGHBOURING_ROWS = 20
# How often the rows that fit worst are dropped, in search of a formula with exceptions.
TRIMMINGS = 3
# On fewer rows a short formula fits anything. Columns with blanks join one only while so many rows
# are still complete.
FEWEST_ROWS_TO_FIT = 8
FEWEST_COMPLETE_ROWS = 30
# A formula's value is tabulated at the classes' cuts and at these standard scores. A tail is about
# a tenth of the rows.
TAIL_SCORE = 1.3
FORMULA_SCORES = (-2.6, -2.0, -TAIL_SCORE, 0.0, TAIL_SCORE, 2.0, 2.6)
# A scorecard needs the count of every pair of cells. A column with more values is left to its
# lookup.
MOST_SCORECARD_VALUES = 120
MOST_SCORECARD_CELLS = 600
MOST_SCORECARD_COLUMNS = 120
# It has many weights, so it is fitted to more rows than a formula, up to so many pairs of cells.
MOST_SCORECARD_PAIRS = 3_000_000
# So many of the commonest classes get a scorecard.
MOST_SCORED_CLASSES = 4
# Each is like so many rows that hold a value's points at zero. The best by cross-validation is
# used.
RIDGES = np.exp2(np.arange(-1, 13), dtype=np.float64)
# Each attacked row is compared with every released one, so a large release gets fewer.
MOST_ATTACKED_ROWS = 2000
FEWEST_ATTACKED_ROWS = 1000
ROW_COMPARISONS = 20_000_000

# --- What an audit shows. None of these changes a verdict.

# A pair is tried in many ways, so a gain this small over the column alone is taken for luck.
LEAST_JOINT_GAIN = 0.02
# A simple model explains a leak if its accuracy is this near to the strongest attack's.
NEAR_STRONGEST = 0.1
# What the order of the rows tells counts for this much, beside a column that tells the same.
CREDIT_OF_ORDER = 0.8
# Beside rules that leak, a formula is worth showing only if it explains this much variance.
CLOSE_FIT = 0.9
# The columns to blame are the fewest that make up this share of a scorecard's variance.
BLAMED_VARIANCE = 0.8

# --- The margin that `protect` leaves, for other seeds and for stronger models than these.

# How many standard errors another seed may move a figure. A release keeps that far from a limit.
SEED_MARGIN = 2.0
# The share of --max-advantage that it may use.
USED_OF_ADVANTAGE = 0.8
