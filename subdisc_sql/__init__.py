"""Mine short, readable rules from tables, with all counting done in SQL."""
