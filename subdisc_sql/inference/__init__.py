"""Variances, tests, intervals, regressions, samples and splits: all that knows what a unit is."""
