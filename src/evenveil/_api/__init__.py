"""The top-level functions: each joins a task to its view."""
