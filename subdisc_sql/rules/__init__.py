"""Conditions, rules and rule sets: frozen data that knows no engine."""
