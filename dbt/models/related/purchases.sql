-- Made-up purchases over two years.
select
    cast(hash(range || 'buyer') % 2000 as integer) as customer_id,
    date '2024-01-01' + cast(hash(range || 'day') % 730 as integer) as bought_on
from range(20000)
