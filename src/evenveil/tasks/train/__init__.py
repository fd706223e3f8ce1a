"""Train a model on files."""
