"""The constants of `compare` that change its answers, each with its reason.

`python benchmarks/limits.py compare` switches off each one that was tuned.
"""

# Which columns describe segments

MOST_COLUMNS = 200
# As fine as the fit of `mine` cuts a number.
BINS = 64
# A column restates the period if the periods have so little of its distribution in common. Any of
# its values would seem to be a segment that appeared or vanished.
LEAST_OVERLAP = 0.02
# Dates that trail the period, such as that of shipping, overlap more and say no more.
LEAST_OVERLAP_OF_DATES = 0.5
# A column follows the period if in each of them this share of the rows has values, or lies in a
# range, that the other never has. So does the week in a comparison of months.
OWN_VALUES = 0.5
# A number is a twin of the metric if it explains this share of its variance, or the second share
# if their names also have a word in common, as the delays of departure and arrival do.
TWIN_SHARE, NAMESAKE_SHARE = 0.95, 0.6
# A value is the twin of a yes-or-no metric if, in both periods, it holds this share of the rarer
# answer, and that is the answer in the second share of its rows.
TWIN_RECALL, TWIN_PRECISION = 0.9, 0.5
# A number is a further measure of pre-aggregated rows if it adds this much to their imbalance. A
# dimension adds nothing, and a measure nearly 1.
MEASURE_IMBALANCE = 0.2

# Which rows are pre-aggregated

# Cells are paired if their rows in the two periods differ under half as much as chance makes them,
PAIRED_IMBALANCE = 0.5
# and if the log-likelihood ratio for that is this large: about 1,000 to 1.
PAIRING_EVIDENCE = 7
# A few cells of many rows each show their noise better by their rows than by their scatter.
FEW_CELLS, MANY_ROWS = 30, 64
# Amounts are single cases if they typically differ between the periods by this share of their
# sum, which is a factor of three. Totals are steadier.
ERRATIC_SWING = 0.5
# The variance of a cube's cell sizes over their mean is under this. Chance makes it 1 or more.
CUBE_UNEVENNESS = 0.5

# The noise

# Too few paired cells do not show their noise, so its estimate has a prior with these degrees of
# freedom, and this standard deviation of a cell's shift. A shift is half a relative change.
PRIOR_FREEDOM, PRIOR_SHIFT = 2, 0.01
# Large cells drift more than their size explains. These are the trial variances of that drift, over
# the sampling variance of an average cell.
DRIFTS = (0, 1 / 64, 1 / 16, 1 / 4, 1, 4, 16, 64)
# The largest drift whose deviance is this near the best is taken, since too small a one would make
# a finding of every large cell.
DRIFT_DEVIANCE = 1
# So many rules of each sign for the metric's level stratify the rows, as it would else be noise.
LEVEL_RULES = 3
# A stratum has at least this part of the usual variance, or a constant one would outweigh all.
LEAST_STRATUM_VARIANCE = 0.1
# Where each unit has the same rows in both periods, a change of volume has no noise at all. The
# search still needs some, so it takes at least this design effect.
LEAST_DESIGN_EFFECT = 0.01

# The search

# With fewer rows than this to a cell, a rule on a few cells rests on a few rows.
FEW_ROWS = 5
# With no proposals to start from, the fit needs more rounds to settle than in `mine`.
ROUNDS = 6
# So many rules of each sign are fitted at least, so that a low `top` does not bend the first.
FEWEST_FITTED = 5
# Among a few paired cells some set of values always fits, so a set pays this further penalty, in
# units of log-likelihood.
SET_PENALTY = 6
# Cells never move quite alike, so a fit carves out exceptions that no reader needs. A segment may
# lose this part of its gain with a value of a set, and that part with a negated set.
LOSS_WITH_A_VALUE, LOSS_WITH_AN_EXCEPTION = 0.1, 0.4
# A segment stood still if it moved under this part of what all rows did. If such segments have
# that share of the volume they are the norm, and the rows that moved are named instead.
STILL, STILL_VOLUME = 1 / 2, 1 / 4

# What is listed

# A segment with this share of the move is the lead, and comes first.
MOST_OF_THE_MOVE = 0.5
# Fewer other rows than this share of the volume are no reference for the segments.
LEAST_REST = 0.05
# A segment is listed if its unusual part is this much of the largest one.
OF_THE_LARGEST = 0.1
# A change of share matters only through the metric, so it must be this much of the change.
MIX_OF_THE_CHANGE = 0.1
# A segment that appeared or vanished is listed in any case, if it had this share of the volume.
NOTABLE_SHARE = 0.02
# A segment repeats others that hold this much of its move.
REPEATED_PART = 2 / 3
# A move is called one of mix alone if the rate effects come to less than this part of it.
ONLY_MIX = 0.15

# The series of `--over`

# The search takes time with the cube of this. A grain is chosen to give at most half as many.
MOST_PERIODS = 1500
# Fewer periods do not show what is usual, and fewer days not the week's rhythm.
FEWEST_PERIODS, FEWEST_DAYS = 6, 14
# With fewer rows than this on average, a longer period is chosen.
FEWEST_ROWS_OF_A_PERIOD = 5
# Rows are totals if their number changes between periods by under this part of what chance gives.
REGULAR = 0.1
# A segment has a series if it is one of so many commonest values, or a side of a cut into so many
# ranges. Columns get theirs while the periods times the bins stay within the third number.
SERIES_VALUES, SERIES_RANGES, MOST_SERIES_SUMS = 60, 6, 300_000
# A column follows time if the period removes this share of the errors of guessing its value.
FOLLOWS_TIME = 0.5
# Of the segments that show a change, so many are searched for all of theirs.
MOST_SERIES_FITTED = 30
# A segment that moves against the total must also move by this part of itself, or it stood still.
LEAST_HIDDEN_MOVE = 0.05
# Changes that start at most so many periods apart are one move.
SAME_MOVE = 2
# A step is judged on so many cycles on each side, and a spike against so many like ones.
WINDOW_CYCLES = 4
# More would not be read.
MOST_MOVES = 6

# Large tables, where these trade a slight move for time and memory

# Above so many codes the fit would see too small a part of the rows, so columns are screened.
SCREENED_CODES = 4_000_000
# A larger table of cells is fitted on a sample of about so many codes.
SAMPLE_CODES = 600_000
# Columns that fail the screen are kept while they force no such sample.
SPARED_CODES = SAMPLE_CODES
# The table keeps about so many codes and sums, which bounds the memory that it and its copies take.
MOST_VALUES = 8_000_000
# The layout is judged on about so many cells.
PROBED_CELLS = 200_000
# A sample keeps at least so many rows of the smaller period.
FEWEST_SAMPLED_ROWS = 200
# A cell with this share of the rows may be the finding, and is in every sample.
CROWDED_SHARE = 1 / 2048
