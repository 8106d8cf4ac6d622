"""Histograms of a model's residuals on a coded table, for the fit and for `compare`."""
