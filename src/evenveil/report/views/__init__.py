"""A module for each kind of result, whose `summary` is what the terminal shows of it."""
