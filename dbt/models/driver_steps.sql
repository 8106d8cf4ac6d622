select * from subdisc.run_steps where run_id = (select run_id from {{ ref('mined_run') }})
