"""What the commands find, as frozen data that knows no engine."""
