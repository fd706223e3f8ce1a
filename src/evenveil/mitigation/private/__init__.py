"""Methods that pursue privacy and fairness in one step."""
