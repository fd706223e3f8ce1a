"""The guarantee of several fits together: a Pipeline, a wrapper or a search."""
