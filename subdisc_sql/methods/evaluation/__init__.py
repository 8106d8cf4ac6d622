"""How good rules are on rows they were not mined from."""
