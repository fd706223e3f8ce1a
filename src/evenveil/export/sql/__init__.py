"""One SELECT that decides the rows of a table."""
