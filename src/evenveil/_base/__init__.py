"""What every layer shares: errors, array types, progress and atomic writes."""
