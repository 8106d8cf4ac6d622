"""Related tables: finding their joins, cutting them at a date, and their values as columns."""
