"""Compare each period's rows with what a model holds of its training rows."""
