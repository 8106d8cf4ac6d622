"""Column profiles, cut points and the items that rules are made of."""
