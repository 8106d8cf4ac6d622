"""Rules fitted as the terms of an additive model, from histograms."""
