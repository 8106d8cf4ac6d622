"""Recounts each driver's steps on the recent orders, and gives the driver a verdict."""

import subdisc_sql as sd


def model(dbt, session):
    [(run_id,)] = dbt.ref("mined_run").select("run_id").fetchall()
    recent = dbt.ref("recent_orders")
    check = sd.check(recent, connection=session, run=run_id, store=session)
    return check.to_pandas("drivers")
