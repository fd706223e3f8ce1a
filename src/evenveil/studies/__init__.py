"""Rerun published findings on privacy and fairness. The figures are exact, so not private."""
