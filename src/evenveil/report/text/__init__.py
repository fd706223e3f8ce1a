"""Results in plain words, shared by the terminal and the page."""
