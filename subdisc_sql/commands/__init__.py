"""One entry for each question: mine, measure, compare, audit, protect, check and the rest."""
