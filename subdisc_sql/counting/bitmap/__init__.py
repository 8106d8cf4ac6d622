"""The bitmap index: conjunctions of fixed conditions, counted as the bits that they share."""
