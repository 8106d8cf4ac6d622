"""Candidates in, counts out: the only door from a learner to the data."""
