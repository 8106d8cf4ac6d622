"""Recoding a table until its audit is clear."""
