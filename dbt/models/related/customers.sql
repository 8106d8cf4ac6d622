-- Made-up customers. Many of those who bought nothing in the 90 days before the cutoff have left.
with recent as (
    select customer_id from {{ ref('purchases') }}
    where date '{{ var("cutoff") }}' - bought_on between 1 and 90
)

select
    range as id,
    date '{{ var("cutoff") }}' as seen_on,
    hash(range || 'luck') % 100 < case when range in (select * from recent) then 5 else 60 end as churned
from range(2000)
