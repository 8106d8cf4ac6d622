"""Files and frames become tables in DuckDB, one reader for each format."""
