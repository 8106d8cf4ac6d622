{% set lookup %} select scoring_sql from {{ ref('churn_run') }} {% endset %}

with
to_score as (select id, date '{{ var("scored_on") }}' as seen_on from {{ ref('customers') }}),
history as (select * from {{ ref('purchases') }})

select * from ({{ run_query(lookup)[0][0] if execute else 'select * from to_score' }})
