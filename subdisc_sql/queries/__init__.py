"""Pure functions that return sqlglot trees. All quoting and literals live here."""
