"""Decision rules, solved from counts by group, label and score. None of it reads a row to fit."""
