"""Conditions and options: plain typed data that knows no engine."""
