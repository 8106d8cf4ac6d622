"""The suites of limits.py, which says what each one holds."""
