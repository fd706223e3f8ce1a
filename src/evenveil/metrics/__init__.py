"""Counts, and the fairness notions that are read from them."""
