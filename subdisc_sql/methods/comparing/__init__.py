"""Why a metric moved between two periods: the segments that account for it."""
