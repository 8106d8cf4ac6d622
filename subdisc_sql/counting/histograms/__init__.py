"""Class histograms on a coded table, for the learners that add one condition at a time."""
