"""Fuzzy sums: rows that belong to a rule by degrees."""
