"""One small class per database."""
