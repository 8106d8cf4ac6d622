-- The rule tables, format 3. The one line above a table or view, or beside a column, is also stored
-- as its comment. Shares are fractions, and indexes and positions count from 0.
-- Every statement may be run twice. A new column goes last in its table and may be NULL, since
-- that is how an older store receives it.
CREATE SCHEMA IF NOT EXISTS subdisc;

-- One row per run. It is written last: rows of other tables count only once it exists.
CREATE TABLE IF NOT EXISTS subdisc.runs (
    run_id TEXT PRIMARY KEY, -- Joins a run's rows in all tables.
    run_number BIGINT NOT NULL, -- Counts the runs in the order in which they were stored.
    name TEXT NOT NULL, -- Where runs share a name, it means the newest.
    kind TEXT NOT NULL, -- mine, measure, compare, evaluate, check or audit.
    created_at TIMESTAMP NOT NULL, -- In UTC.
    version TEXT NOT NULL, -- The release of subdisc that made the run.
    source TEXT NOT NULL, -- The file, table or frame that was read.
    method TEXT, -- The learner.
    target TEXT, -- A column, a SQL expression, or a comparison's metric.
    row_count BIGINT, -- The rows that were counted.
    options TEXT NOT NULL, -- All resolved options, as a JSON object.
    checked_run_id TEXT, -- For a check, the run whose rules it recounted.
    read_options TEXT, -- How the source was read, as a JSON object.
    population TEXT, -- The SQL condition for the rows that were counted.
    target_type TEXT, -- class, numeric, ratio, percentile, survival, slope, or a kind of effect; move for a comparison.
    target_kind TEXT, -- The target's type, named as in conditions.column_kind.
    n_rules BIGINT, -- The rules or segments, without the default rule. NULL: the run has no list.
    rows_without_target BIGINT, -- Rows left out for having no target.
    uncovered_rows BIGINT, -- Rows that no rule covers.
    exact BOOLEAN, -- No heuristic cut the search.
    timed_out BOOLEAN, -- The time limit cut the search.
    combine TEXT, -- How votes become a prediction: sum, first, softmax, strongest, average, add or multiply.
    t_norm TEXT, -- How fuzzy conditions are joined: minimum or product.
    mean DOUBLE PRECISION, -- A numeric target's mean, ratio, effect or slope over all rows.
    default_mean DOUBLE PRECISION, -- What is predicted for a numeric target where no rule fires.
    format_version INTEGER, -- The format of this run's rows. NULL: 1 or 2.
    unit TEXT, -- The column whose values name the units, such as customers.
    unit_noun TEXT, -- What the units are called. NULL: the rows are independent.
    units BIGINT, -- The units that the counted rows belong to.
    n_drivers BIGINT, -- The drivers of a run that was mined or measured.
    intercept DOUBLE PRECISION, -- What the votes are added to under add. NULL: default_mean.
    uncovered_estimate DOUBLE PRECISION -- The uncovered rows' figure, for the class of rule 1.
);

-- One row per run and class of its target.
CREATE TABLE IF NOT EXISTS subdisc.classes (
    run_id TEXT NOT NULL,
    class_index INTEGER NOT NULL, -- Tied predictions go to the lowest.
    label TEXT NOT NULL, -- The class as text.
    count BIGINT NOT NULL, -- Its rows.
    share DOUBLE PRECISION NOT NULL, -- Its base rate, weighted if the run was.
    default_share DOUBLE PRECISION NOT NULL, -- Its probability where no rule fires.
    intercept DOUBLE PRECISION NOT NULL -- Where its votes start from under softmax.
);

-- One row per rule, or per segment of a comparison.
CREATE TABLE IF NOT EXISTS subdisc.rules (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL, -- From 1, unique in a run. A decision list is read in this order.
    text TEXT NOT NULL, -- The conditions as they are printed.
    predicate TEXT NOT NULL, -- The conditions as SQL on the source's own columns.
    target_class TEXT, -- The class that the rule points to.
    size BIGINT NOT NULL, -- Rows of the population that meet the predicate.
    positives BIGINT, -- Those of them in the target class.
    coverage DOUBLE PRECISION, -- size over all rows.
    support DOUBLE PRECISION, -- positives over all rows.
    confidence DOUBLE PRECISION, -- positives over size.
    lift DOUBLE PRECISION, -- confidence over the base rate.
    wracc DOUBLE PRECISION, -- coverage times (confidence minus the base rate).
    mean DOUBLE PRECISION, -- A numeric target's mean, ratio, effect or slope on the covered rows.
    quality DOUBLE PRECISION, -- The score by which the method chose the rule.
    p_value DOUBLE PRECISION, -- Before correction.
    p_adjusted DOUBLE PRECISION, -- Corrected for all that the search could have tried.
    interval_low DOUBLE PRECISION, -- The 95% interval of the confidence or mean starts here.
    interval_high DOUBLE PRECISION, -- And it ends here.
    new_rows BIGINT, -- Covered rows that no earlier rule covers.
    vote DOUBLE PRECISION, -- What the rule predicts for a numeric target.
    units BIGINT, -- The units that its rows belong to, if the run has a unit.
    new_estimate DOUBLE PRECISION, -- The confidence or mean of its new rows.
    caught DOUBLE PRECISION -- The share of the outcome in the new rows of this and earlier rules.
);

-- One row per condition of a rule. A missing value (NULL or NaN) meets only 'is null' and 'in or null'.
CREATE TABLE IF NOT EXISTS subdisc.conditions (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL,
    position INTEGER NOT NULL, -- Its place in the rule.
    column_name TEXT NOT NULL, -- A column of the source, or of derived_columns.
    column_kind TEXT NOT NULL, -- text, boolean, integer, float, decimal, date, timestamp[tz], or as derived.
    operator TEXT NOT NULL, -- =, !=, >, <=, is [not] null, outside, sql, is (a fuzzy term), or that of a set.
    value_kind TEXT, -- The value's type, named as in column_kind.
    value_text TEXT, -- The exact value, whatever its type.
    value_number DOUBLE PRECISION, -- A number, as the nearest double.
    value_time TIMESTAMP, -- A date or timestamp; in UTC if it has a time zone.
    term_index INTEGER -- The fuzzy term, in terms.
);

-- A test in the user's own SQL (sql) has three values: the SQL, its dialect, and its columns as JSON.
-- Up to, from and from to are sets of neighbouring categories in their order, and mean what in does.
-- One row per value of a set (in, not in, in or null, up to, from, from to), or per end of outside.
CREATE TABLE IF NOT EXISTS subdisc.condition_values (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL,
    position INTEGER NOT NULL, -- The condition's place in the rule.
    value_index INTEGER NOT NULL, -- A range holds what is above value 0, or up to value 1.
    value_kind TEXT NOT NULL, -- This and the next three are as in conditions.
    value_text TEXT NOT NULL,
    value_number DOUBLE PRECISION,
    value_time TIMESTAMP
);

-- One row per figure of a run or rule that has no column in runs or rules.
CREATE TABLE IF NOT EXISTS subdisc.figures (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    rank INTEGER, -- The rule that the figure is about. NULL: the whole run.
    figure TEXT NOT NULL, -- Its key in the JSON output, such as ratio, holdout_size or contribution.
    value DOUBLE PRECISION, -- The figure, if it is a number. True and false are 1 and 0.
    value_json TEXT NOT NULL -- The figure as JSON, whatever its type.
);

-- One row per rule and class: the rule's class distribution and its vote.
CREATE TABLE IF NOT EXISTS subdisc.rule_classes (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL,
    class_index INTEGER NOT NULL,
    label TEXT NOT NULL, -- The class as text.
    count BIGINT, -- Covered rows in this class.
    vote DOUBLE PRECISION NOT NULL -- What the rule gives this class when it fires fully.
);

-- One row per fuzzy term: a triangle, or a column that holds memberships.
CREATE TABLE IF NOT EXISTS subdisc.terms (
    run_id TEXT NOT NULL,
    term_index INTEGER NOT NULL,
    column_name TEXT NOT NULL, -- The source's column.
    column_kind TEXT NOT NULL, -- As in conditions.
    label TEXT NOT NULL, -- Such as low or high.
    left_corner DOUBLE PRECISION, -- Membership rises from 0 here. NULL: it is 1 below the peak.
    peak DOUBLE PRECISION, -- Membership is 1 here.
    right_corner DOUBLE PRECISION, -- Membership falls to 0 here. NULL: it is 1 above the peak.
    degree_column TEXT -- The column that holds the memberships, in place of corners.
);

-- One row per clause of a rule: the rule's figures without that clause.
CREATE TABLE IF NOT EXISTS subdisc.contributions (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL,
    position INTEGER NOT NULL,
    text TEXT NOT NULL, -- The clause: a condition, or a range.
    size_without BIGINT NOT NULL, -- The rows that the other clauses cover.
    rate_without DOUBLE PRECISION -- Their confidence or mean.
);

-- One row per part of a rule's column, counted over the rows that meet its other conditions.
CREATE TABLE IF NOT EXISTS subdisc.rule_bins (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL,
    position INTEGER NOT NULL,
    column_name TEXT NOT NULL,
    label TEXT NOT NULL, -- A value or a range of the column.
    size BIGINT NOT NULL, -- Its rows.
    estimate DOUBLE PRECISION, -- The target's rate, mean or other estimate on those rows.
    inside BOOLEAN NOT NULL -- Whether the rule takes those rows in.
);

-- One row per other way to describe nearly the rows of a rule.
CREATE TABLE IF NOT EXISTS subdisc.spellings (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL,
    position INTEGER NOT NULL,
    text TEXT NOT NULL, -- The other conditions as they are printed.
    predicate TEXT NOT NULL, -- The same as SQL.
    overlap DOUBLE PRECISION NOT NULL -- The Jaccard index of their rows and the rule's.
);

-- One row per pair of rules whose common rows were counted.
CREATE TABLE IF NOT EXISTS subdisc.rule_overlaps (
    run_id TEXT NOT NULL,
    rank INTEGER NOT NULL,
    earlier_rank INTEGER NOT NULL, -- The other rule.
    shared_rows BIGINT NOT NULL -- Rows that both cover.
);

-- One row per column whose whole effect on the target is given as a few steps.
CREATE TABLE IF NOT EXISTS subdisc.drivers (
    run_id TEXT NOT NULL,
    driver INTEGER NOT NULL, -- From 1, the most important first.
    column_name TEXT NOT NULL, -- As in conditions.
    column_kind TEXT NOT NULL, -- As in conditions.
    importance DOUBLE PRECISION, -- The share of the variation that only this driver explains.
    p_value DOUBLE PRECISION, -- Before correction.
    p_adjusted DOUBLE PRECISION, -- Corrected for all that the search could have tried.
    is_reversed BOOLEAN, -- Its steps' estimates lean against its effect with the others held fixed.
    target_class TEXT, -- The class whose rates its steps' estimates are.
    holdout_verdict TEXT -- Whether it holds on the rows that were held out.
);

-- One row per other column that says nearly what a driver does.
CREATE TABLE IF NOT EXISTS subdisc.driver_twins (
    run_id TEXT NOT NULL,
    driver INTEGER NOT NULL,
    position INTEGER NOT NULL,
    column_name TEXT NOT NULL -- As in conditions.
);

-- One row per step of a driver: a range or a set of its column's values.
CREATE TABLE IF NOT EXISTS subdisc.steps (
    run_id TEXT NOT NULL,
    driver INTEGER NOT NULL,
    step INTEGER NOT NULL, -- Its place in the driver.
    text TEXT NOT NULL, -- The step as it is printed.
    predicate TEXT NOT NULL, -- The step as SQL on the source's own columns.
    size BIGINT NOT NULL, -- Rows of the population that meet the predicate.
    units BIGINT, -- The units that those rows belong to, if the run has a unit.
    label TEXT NOT NULL, -- Its values without their column, such as 7 to 18.
    estimate DOUBLE PRECISION, -- The target's rate, mean or other estimate on those rows.
    interval_low DOUBLE PRECISION, -- The 95% interval of the estimate starts here.
    interval_high DOUBLE PRECISION, -- And it ends here.
    vote DOUBLE PRECISION, -- What the step adds to the prediction of a numeric target.
    holdout_size BIGINT, -- Its rows among those that were held out.
    holdout_estimate DOUBLE PRECISION, -- Their estimate.
    events DOUBLE PRECISION, -- For the time to an event, the step's rows that had it.
    expected DOUBLE PRECISION, -- The events that the hazard of all rows would give.
    hazard_ratio_to_rest DOUBLE PRECISION, -- The step's hazard over that of the other rows.
    median DOUBLE PRECISION -- The time by which half had the event, if that was reached.
);

-- One row per condition of a step, or per value of a condition that has several.
CREATE TABLE IF NOT EXISTS subdisc.step_conditions (
    run_id TEXT NOT NULL,
    driver INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL, -- The condition's place in the step.
    operator TEXT NOT NULL, -- As in conditions.
    value_index INTEGER, -- As in condition_values.
    value_kind TEXT, -- This and the next three are as in conditions.
    value_text TEXT,
    value_number DOUBLE PRECISION,
    value_time TIMESTAMP
);

-- One row per step and class: the step's class distribution and its vote.
CREATE TABLE IF NOT EXISTS subdisc.step_classes (
    run_id TEXT NOT NULL,
    driver INTEGER NOT NULL,
    step INTEGER NOT NULL,
    class_index INTEGER NOT NULL,
    count BIGINT, -- The step's rows in this class.
    vote DOUBLE PRECISION NOT NULL -- What the step adds to this class under softmax.
);

-- One row per period of a metric's series, for all rows or for one segment.
CREATE TABLE IF NOT EXISTS subdisc.series (
    run_id TEXT NOT NULL,
    rank INTEGER, -- The segment. NULL: all rows.
    position INTEGER NOT NULL, -- The period's place in time.
    period TEXT NOT NULL, -- The period as it is printed; an ISO date where it is one.
    period_start TIMESTAMP, -- Its first moment, if it is a span of time.
    size BIGINT NOT NULL, -- Its rows.
    value DOUBLE PRECISION, -- The metric on those rows.
    is_complete BOOLEAN -- False for a period that the data cuts short.
);

-- One row per step or spike that stands out in a series.
CREATE TABLE IF NOT EXISTS subdisc.moves (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL, -- The segments account for move 0.
    shape TEXT NOT NULL, -- step or spike.
    first_period TEXT NOT NULL, -- The first period after the move, as in series.
    last_period TEXT, -- The last period of a spike.
    baseline DOUBLE PRECISION, -- The metric in a typical like period before the move.
    value DOUBLE PRECISION, -- The metric in a typical period after it.
    p_adjusted DOUBLE PRECISION, -- Corrected for all the periods and segments that were tried.
    segment TEXT -- The rows that these figures are of, if the total hides the move.
);

-- One row per point of a Kaplan-Meier curve, for all rows or for one rule.
CREATE TABLE IF NOT EXISTS subdisc.survival_curves (
    run_id TEXT NOT NULL,
    rank INTEGER, -- The rule. NULL: all rows.
    position INTEGER NOT NULL,
    duration DOUBLE PRECISION NOT NULL, -- In the target's own unit of time.
    at_risk BIGINT NOT NULL, -- Rows that were followed at least so long.
    events BIGINT NOT NULL, -- Their events since the point before.
    survival DOUBLE PRECISION NOT NULL -- The share that is estimated to have had no event yet.
);

-- One row per expression that a run uses like a column of the source.
CREATE TABLE IF NOT EXISTS subdisc.derived_columns (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL, -- A column comes after those that it reads.
    column_name TEXT NOT NULL, -- Its name in conditions.
    column_kind TEXT NOT NULL, -- As in conditions, or hour, weekday, month, time, duration or has.
    expression TEXT NOT NULL, -- SQL on the source's own columns.
    dialect TEXT NOT NULL, -- The dialect of that SQL.
    time_zone TEXT, -- The zone in which an instant's hour, weekday or month is taken.
    recipe TEXT NOT NULL, -- How to write it in any dialect, such as hour, word, sql or related.
    inputs TEXT NOT NULL, -- The columns that the recipe reads and their kinds, as a JSON object.
    argument TEXT -- The recipe's item, word, field or SQL.
);

-- One row per table that a run joins to its source.
CREATE TABLE IF NOT EXISTS subdisc.related_tables (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL, -- A table comes after the one that it is joined to.
    table_name TEXT NOT NULL, -- Its name in rules, joins and aggregates.
    source TEXT NOT NULL, -- The file or table that was read.
    read_options TEXT, -- How it was read, as a JSON object.
    joined_to TEXT, -- Another related table. NULL: the run's source.
    role TEXT NOT NULL, -- parent, with at most one row for each of the other's; or child.
    matched_share DOUBLE PRECISION, -- The share of the other's rows that have a match in it.
    time_table TEXT, -- The table that says when its rows happened: itself, or a parent of its own.
    time_column TEXT, -- That table's column, which is compared with the run's as-of.
    time_kind TEXT -- Its type, named as in conditions.column_kind.
);

-- One row per pair of columns that a join compares. A compound key has several.
CREATE TABLE IF NOT EXISTS subdisc.joins (
    run_id TEXT NOT NULL,
    table_name TEXT NOT NULL, -- The related table.
    position INTEGER NOT NULL, -- The pair's place in the key.
    column_name TEXT NOT NULL, -- The related table's column.
    joined_table TEXT, -- The other side's table. NULL: the run's source.
    joined_column TEXT NOT NULL, -- The other side's column.
    as_text BOOLEAN NOT NULL -- The two have unlike types, and are compared as text.
);

-- One row per run whose related tables have times. Only rows from before the as-of count.
CREATE TABLE IF NOT EXISTS subdisc.as_of (
    run_id TEXT NOT NULL,
    value_kind TEXT NOT NULL, -- The as-of's type, named as in conditions.column_kind.
    value_text TEXT, -- The date, timestamp or day number. Beside a column, it fills that one's gaps.
    column_name TEXT, -- The source's column that has each row's own as-of.
    spelling TEXT, -- How that writes a time: text, yyyymmdd, unix seconds or unix milliseconds.
    ends_history BOOLEAN NOT NULL, -- The value was not asked for: it lies after the last related row.
    has_gaps BOOLEAN NOT NULL -- Some rows have no value in the column.
);

-- One row per value of a related table that a run uses like a column of the source.
CREATE TABLE IF NOT EXISTS subdisc.aggregates (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    column_name TEXT NOT NULL, -- Its name in conditions, drivers and derived_columns.
    table_name TEXT NOT NULL, -- The related table whose rows are read.
    aggregate TEXT NOT NULL, -- Such as count, sum or since last; value for a parent's own column.
    argument_table TEXT, -- The table of the column that is aggregated or lent.
    argument_column TEXT, -- That column.
    argument_kind TEXT, -- Its type, named as in conditions.column_kind.
    label_table TEXT, -- This and the next two name the column in which a row must have the label.
    label_column TEXT,
    label_kind TEXT,
    label TEXT, -- The exact value that a row must have there to count.
    window_length BIGINT, -- Only rows from so long before the as-of count. NULL: all.
    time_unit TEXT NOT NULL, -- What the window or the time since a row is counted in, such as days.
    digits INTEGER -- The decimal places to which a sum or mean is rounded.
);

-- One row per value seen in a categorical column that a rule or driver uses, unless there were many.
CREATE TABLE IF NOT EXISTS subdisc.categories (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    column_name TEXT NOT NULL, -- The source's column.
    value_text TEXT NOT NULL -- The category as text.
);

-- One row per column that no rule could use.
CREATE TABLE IF NOT EXISTS subdisc.skipped (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    column_name TEXT NOT NULL, -- The source's column.
    reason TEXT NOT NULL, -- Why it was left out.
    advice TEXT -- How to have it used all the same.
);

-- One row per run whose source has versions.
CREATE TABLE IF NOT EXISTS subdisc.source_versions (
    run_id TEXT NOT NULL,
    version TEXT NOT NULL -- The version that was read, such as a table's snapshot.
);

-- One row per remark that a run printed.
CREATE TABLE IF NOT EXISTS subdisc.notes (
    run_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    note TEXT NOT NULL, -- The remark as it was printed.
    severity TEXT, -- note or warning.
    advice TEXT -- The end of the remark that names flags or commands, which a report leaves out.
);

-- One row per figure of an evaluation, check or audit. What does not apply is NULL.
CREATE TABLE IF NOT EXISTS subdisc.metrics (
    run_id TEXT NOT NULL,
    metric TEXT NOT NULL, -- The figure's key in the JSON output.
    value DOUBLE PRECISION, -- True and false are 1 and 0.
    dataset TEXT, -- The source, where a run has several.
    method TEXT, -- The learner.
    model TEXT, -- The variant of the method, such as its numbers of classes and terms.
    repeat INTEGER, -- The repetition of the cross-validation.
    fold INTEGER, -- NULL for a figure over all folds.
    rank INTEGER, -- The rule that the figure is about.
    column_name TEXT, -- The column that the figure is about.
    group_value TEXT, -- The group of a check, such as a month.
    target_class TEXT -- The class that the figure is about.
);

-- One row per evaluation, check or audit. Its report is drawn from this.
CREATE TABLE IF NOT EXISTS subdisc.documents (
    run_id TEXT NOT NULL,
    document TEXT NOT NULL -- The object that the command prints as JSON.
);

-- The last run that has a list of rules or segments.
CREATE OR REPLACE VIEW subdisc.latest_run AS
SELECT * FROM subdisc.runs WHERE n_rules IS NOT NULL
ORDER BY run_number DESC, created_at DESC LIMIT 1;

-- Every rule, with its run's name, method and target.
CREATE OR REPLACE VIEW subdisc.run_rules AS
SELECT runs.name AS run, runs.run_number, runs.method, runs.target, rules.*
FROM subdisc.runs AS runs JOIN subdisc.rules AS rules ON rules.run_id = runs.run_id;

-- The rules of the latest run.
CREATE OR REPLACE VIEW subdisc.latest_rules AS
SELECT * FROM subdisc.run_rules WHERE run_id IN (SELECT run_id FROM subdisc.latest_run)
ORDER BY rank;

-- Every step, with its driver and its run's name and target.
CREATE OR REPLACE VIEW subdisc.run_steps AS
SELECT runs.name AS run, runs.run_number, runs.target, drivers.column_name, drivers.importance,
    drivers.target_class, steps.*
FROM subdisc.runs AS runs JOIN subdisc.drivers AS drivers ON drivers.run_id = runs.run_id
JOIN subdisc.steps AS steps ON steps.run_id = drivers.run_id AND steps.driver = drivers.driver;

-- The drivers of the latest run, step by step.
CREATE OR REPLACE VIEW subdisc.latest_steps AS
SELECT * FROM subdisc.run_steps WHERE run_id IN (SELECT run_id FROM subdisc.latest_run)
ORDER BY driver, step;

-- Every figure of an evaluation, check or audit, with its run's name and kind.
CREATE OR REPLACE VIEW subdisc.run_metrics AS
SELECT runs.name AS run, runs.run_number, runs.kind, metrics.*
FROM subdisc.runs AS runs JOIN subdisc.metrics AS metrics ON metrics.run_id = runs.run_id;

-- Every row of figures, with its run's name and target and its rule's text.
CREATE OR REPLACE VIEW subdisc.run_figures AS
SELECT runs.name AS run, runs.run_number, runs.target, runs.target_type, rules.text, figures.*
FROM subdisc.runs AS runs JOIN subdisc.figures AS figures ON figures.run_id = runs.run_id
LEFT JOIN subdisc.rules AS rules ON rules.run_id = figures.run_id AND rules.rank = figures.rank;

-- Every segment of a comparison, with its main figures as columns.
CREATE OR REPLACE VIEW subdisc.compared_segments AS
SELECT runs.name AS run, runs.run_id AS run_id, runs.target AS metric, rules.rank AS rank,
    rules.text AS text, rules.size AS size,
    max(CASE WHEN figures.figure = 'before' THEN figures.value END) AS value_before,
    max(CASE WHEN figures.figure = 'after' THEN figures.value END) AS value_after,
    max(CASE WHEN figures.figure = 'contribution' THEN figures.value END) AS contribution,
    max(CASE WHEN figures.figure = 'rate_effect' THEN figures.value END) AS rate_effect,
    max(CASE WHEN figures.figure = 'mix_effect' THEN figures.value END) AS mix_effect
FROM subdisc.runs AS runs JOIN subdisc.rules AS rules ON rules.run_id = runs.run_id
JOIN subdisc.figures AS figures ON figures.run_id = rules.run_id AND figures.rank = rules.rank
WHERE runs.kind = 'compare'
GROUP BY runs.name, runs.run_id, runs.target, rules.rank, rules.text, rules.size;

-- For each run and column, how many rules test it.
CREATE OR REPLACE VIEW subdisc.column_use AS
SELECT runs.name AS run, runs.run_id, conditions.column_name,
    count(DISTINCT conditions.rank) AS n_rules, min(conditions.rank) AS best_rank
FROM subdisc.runs AS runs JOIN subdisc.conditions AS conditions ON conditions.run_id = runs.run_id
GROUP BY runs.name, runs.run_id, conditions.column_name;

-- One row. It is written last, and marks the schema as a whole store.
CREATE TABLE IF NOT EXISTS subdisc.meta (
    format_version INTEGER NOT NULL -- A release refuses a store whose format is newer than its own.
);
