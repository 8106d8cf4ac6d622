"""A file, frame, table or query becomes a relation, and then a population."""
