"""Write a benchmark table that is made from another: derive_tables.py HOW IN.parquet OUT.parquet

numeric   y becomes an amount: 90 for 'yes' and 40 for 'no', times seeded log-normal noise
train     the first five sixths of the rows
held-out  the last sixth
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def numeric(table: pa.Table) -> pa.Table:
    noise = np.random.default_rng(2003).lognormal(0, 0.5, len(table))
    amounts = np.where(table["y"].to_numpy() == "yes", 90, 40) * noise
    return table.drop_columns("y").append_column("y", pa.array(amounts.round(2)))


DERIVATIONS = {
    "numeric": numeric,
    "train": lambda table: table[: len(table) * 5 // 6],
    "held-out": lambda table: table[len(table) * 5 // 6 :],
}

if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in DERIVATIONS:
        sys.exit(__doc__)
    derived = DERIVATIONS[sys.argv[1]](pq.read_table(sys.argv[2]))
    pq.write_table(derived, sys.argv[3], row_group_size=122_880)
