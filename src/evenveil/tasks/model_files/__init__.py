"""Open a model file, describe it and decide rows with it."""
