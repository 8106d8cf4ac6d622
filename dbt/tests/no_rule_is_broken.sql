-- dbt fails a test that returns rows. These are the verdicts of `subdisc check --fail-on-break`.
with verdicts as (
    select cast(text as varchar) as text, cast(verdict as varchar) as verdict
    from {{ ref('rule_checks') }}
    union
    select cast("column" as varchar), cast(verdict as varchar) from {{ ref('driver_checks') }}
)

select * from verdicts where verdict in ('fails', 'missing column')
