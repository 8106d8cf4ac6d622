"""What the features hold: their profiles, the columns derived from them, and cut points."""
