-- The tables and views of format 2, as its release created them.
CREATE SCHEMA IF NOT EXISTS subdisc;
CREATE TABLE IF NOT EXISTS subdisc.runs ( run_id TEXT PRIMARY KEY, run_number BIGINT NOT NULL, name
    TEXT NOT NULL, kind TEXT NOT NULL, created_at TIMESTAMP NOT NULL, version TEXT NOT NULL, source
    TEXT NOT NULL, method TEXT, target TEXT, row_count BIGINT, options TEXT NOT NULL, checked_run_id
    TEXT, read_options TEXT, population TEXT, target_type TEXT, target_kind TEXT, n_rules BIGINT,
    rows_without_target BIGINT, uncovered_rows BIGINT, exact BOOLEAN, timed_out BOOLEAN, combine
    TEXT, t_norm TEXT, mean DOUBLE PRECISION, default_mean DOUBLE PRECISION );
CREATE TABLE IF NOT EXISTS subdisc.classes ( run_id TEXT NOT NULL, class_index INTEGER NOT NULL,
    label TEXT NOT NULL, count BIGINT NOT NULL, share DOUBLE PRECISION NOT NULL, default_share
    DOUBLE PRECISION NOT NULL, intercept DOUBLE PRECISION NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.rules ( run_id TEXT NOT NULL, rank INTEGER NOT NULL, text TEXT
    NOT NULL, predicate TEXT NOT NULL, target_class TEXT, size BIGINT NOT NULL, positives BIGINT,
    coverage DOUBLE PRECISION, support DOUBLE PRECISION, confidence DOUBLE PRECISION, lift DOUBLE
    PRECISION, wracc DOUBLE PRECISION, mean DOUBLE PRECISION, quality DOUBLE PRECISION, p_value
    DOUBLE PRECISION, p_adjusted DOUBLE PRECISION, interval_low DOUBLE PRECISION, interval_high
    DOUBLE PRECISION, new_rows BIGINT, vote DOUBLE PRECISION, extras TEXT );
CREATE TABLE IF NOT EXISTS subdisc.conditions ( run_id TEXT NOT NULL, rank INTEGER NOT NULL,
    position INTEGER NOT NULL, column_name TEXT NOT NULL, column_kind TEXT NOT NULL, operator TEXT
    NOT NULL, value_kind TEXT, value_text TEXT, value_number DOUBLE PRECISION, value_time TIMESTAMP,
    term_index INTEGER );
CREATE TABLE IF NOT EXISTS subdisc.rule_classes ( run_id TEXT NOT NULL, rank INTEGER NOT NULL,
    class_index INTEGER NOT NULL, label TEXT NOT NULL, count BIGINT, vote DOUBLE PRECISION NOT NULL
    );
CREATE TABLE IF NOT EXISTS subdisc.terms ( run_id TEXT NOT NULL, term_index INTEGER NOT NULL,
    column_name TEXT NOT NULL, column_kind TEXT NOT NULL, label TEXT NOT NULL, left_corner DOUBLE
    PRECISION, peak DOUBLE PRECISION, right_corner DOUBLE PRECISION, degree_column TEXT );
CREATE TABLE IF NOT EXISTS subdisc.contributions ( run_id TEXT NOT NULL, rank INTEGER NOT NULL,
    position INTEGER NOT NULL, text TEXT NOT NULL, size_without BIGINT NOT NULL, rate_without DOUBLE
    PRECISION );
CREATE TABLE IF NOT EXISTS subdisc.spellings ( run_id TEXT NOT NULL, rank INTEGER NOT NULL, position
    INTEGER NOT NULL, text TEXT NOT NULL, predicate TEXT NOT NULL, overlap DOUBLE PRECISION NOT NULL
    );
CREATE TABLE IF NOT EXISTS subdisc.rule_overlaps ( run_id TEXT NOT NULL, rank INTEGER NOT NULL,
    earlier_rank INTEGER NOT NULL, shared_rows BIGINT NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.categories ( run_id TEXT NOT NULL, position INTEGER NOT NULL,
    column_name TEXT NOT NULL, value_text TEXT NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.skipped ( run_id TEXT NOT NULL, position INTEGER NOT NULL,
    column_name TEXT NOT NULL, reason TEXT NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.notes ( run_id TEXT NOT NULL, position INTEGER NOT NULL, note
    TEXT NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.metrics ( run_id TEXT NOT NULL, metric TEXT NOT NULL, value
    DOUBLE PRECISION, dataset TEXT, method TEXT, model TEXT, repeat INTEGER, fold INTEGER, rank
    INTEGER, column_name TEXT, group_value TEXT, target_class TEXT );
CREATE TABLE IF NOT EXISTS subdisc.documents ( run_id TEXT NOT NULL, document TEXT NOT NULL );
CREATE OR REPLACE VIEW subdisc.latest_run AS SELECT * FROM subdisc.runs WHERE kind = 'mine' ORDER BY
    run_number DESC, created_at DESC LIMIT 1;
CREATE OR REPLACE VIEW subdisc.run_rules AS SELECT runs.name AS run, runs.run_number, runs.method,
    runs.target, rules.* FROM subdisc.runs AS runs JOIN subdisc.rules AS rules ON rules.run_id =
    runs.run_id;
CREATE OR REPLACE VIEW subdisc.latest_rules AS SELECT * FROM subdisc.run_rules WHERE run_id IN
    (SELECT run_id FROM subdisc.latest_run) ORDER BY rank;
CREATE OR REPLACE VIEW subdisc.run_metrics AS SELECT runs.name AS run, runs.run_number, runs.kind,
    metrics.* FROM subdisc.runs AS runs JOIN subdisc.metrics AS metrics ON metrics.run_id =
    runs.run_id;
CREATE OR REPLACE VIEW subdisc.column_use AS SELECT runs.name AS run, runs.run_id,
    conditions.column_name, count(DISTINCT conditions.rank) AS n_rules, min(conditions.rank) AS
    best_rank FROM subdisc.runs AS runs JOIN subdisc.conditions AS conditions ON conditions.run_id =
    runs.run_id GROUP BY runs.name, runs.run_id, conditions.column_name;
CREATE TABLE IF NOT EXISTS subdisc.meta ( format_version INTEGER NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.condition_values ( run_id TEXT NOT NULL, rank INTEGER NOT NULL,
    position INTEGER NOT NULL, value_index INTEGER NOT NULL, value_kind TEXT NOT NULL, value_text
    TEXT NOT NULL, value_number DOUBLE PRECISION, value_time TIMESTAMP );
CREATE TABLE IF NOT EXISTS subdisc.derived_columns ( run_id TEXT NOT NULL, position INTEGER NOT
    NULL, column_name TEXT NOT NULL, column_kind TEXT NOT NULL, expression TEXT NOT NULL, dialect
    TEXT NOT NULL, time_zone TEXT, recipe TEXT NOT NULL, inputs TEXT NOT NULL, argument TEXT );
CREATE TABLE IF NOT EXISTS subdisc.figures ( run_id TEXT NOT NULL, position INTEGER NOT NULL, rank
    INTEGER, figure TEXT NOT NULL, value DOUBLE PRECISION, value_json TEXT NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.rule_bins ( run_id TEXT NOT NULL, rank INTEGER NOT NULL, position
    INTEGER NOT NULL, column_name TEXT NOT NULL, label TEXT NOT NULL, size BIGINT NOT NULL, estimate
    DOUBLE PRECISION, inside BOOLEAN NOT NULL );
CREATE TABLE IF NOT EXISTS subdisc.source_versions ( run_id TEXT NOT NULL, version TEXT NOT NULL );
CREATE OR REPLACE VIEW subdisc.latest_run AS SELECT * FROM subdisc.runs WHERE n_rules IS NOT NULL
    ORDER BY run_number DESC, created_at DESC LIMIT 1;
CREATE OR REPLACE VIEW subdisc.run_figures AS SELECT runs.name AS run, runs.run_number, runs.target,
    runs.target_type, rules.text, figures.* FROM subdisc.runs AS runs JOIN subdisc.figures AS
    figures ON figures.run_id = runs.run_id LEFT JOIN subdisc.rules AS rules ON rules.run_id =
    figures.run_id AND rules.rank = figures.rank;
