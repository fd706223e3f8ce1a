"""Mechanisms beyond the counts, sums and choices that an accountant offers itself."""
