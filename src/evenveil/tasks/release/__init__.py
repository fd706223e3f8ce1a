"""Release synthetic rows, patterns or counts of a file."""
