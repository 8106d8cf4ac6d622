"""Mines customers with the purchases that each had made before the day in `seen_on`."""

import pyarrow as pa

import subdisc_sql as sd


def model(dbt, session):
    customers, related = dbt.ref("customers"), {"purchases": dbt.ref("purchases")}
    result = sd.mine(
        customers, connection=session, target="churned", related=related, as_of="seen_on"
    ).save(session)
    scoring_sql = result.to_sql("duckdb", table="to_score", related={"purchases": "history"})
    return pa.table({"run_id": [result.run.run_id], "scoring_sql": [scoring_sql]})
