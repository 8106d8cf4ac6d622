"""What sqlglot leaves untranslated, or translates with another meaning: one file a dialect."""
