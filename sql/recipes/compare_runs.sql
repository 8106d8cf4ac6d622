-- The rules of two runs side by side: kept, new or gone. Rules match when their class and
-- their conditions do, in any order. For DuckDB. Set the variables, then run this file:
--   SET VARIABLE before = 'january';
--   SET VARIABLE after = 'february';

WITH sides AS (
    SELECT side, coalesce(arg_max(run_id, run_number), error('No run for ' || side)) AS run_id
    FROM (VALUES ('before', getvariable('before')), ('after', getvariable('after'))) AS v(side, name)
    LEFT JOIN subdisc.runs USING (name)
    GROUP BY side
),
tests AS (
    SELECT
        run_id,
        rank,
        list_sort(list([conditions.column_name, operator, coalesce(value_text, label, '')])) AS tests
    FROM subdisc.conditions
    LEFT JOIN subdisc.terms USING (run_id, term_index)
    GROUP BY run_id, rank
),
chosen AS (
    SELECT * FROM sides JOIN subdisc.rules USING (run_id) LEFT JOIN tests USING (run_id, rank)
)
SELECT
    CASE WHEN a.rank IS NULL THEN 'new' WHEN b.rank IS NULL THEN 'gone' ELSE 'kept' END AS change,
    coalesce(b.text, a.text) AS text,
    coalesce(b.target_class, a.target_class) AS target_class,
    a.rank AS rank_before,
    b.rank AS rank_after,
    a.size AS size_before,
    b.size AS size_after,
    coalesce(a.confidence, a.mean) AS rate_before,
    coalesce(b.confidence, b.mean) AS rate_after
FROM (SELECT * FROM chosen WHERE side = 'before') AS a
FULL JOIN (SELECT * FROM chosen WHERE side = 'after') AS b
    ON a.tests IS NOT DISTINCT FROM b.tests AND a.target_class IS NOT DISTINCT FROM b.target_class
ORDER BY rank_after NULLS LAST, rank_before;
