"""Applying rules to rows: in a frame, a file, a table, a view or a query."""
