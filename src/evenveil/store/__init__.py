"""The model file: a zip of versioned JSON and plain arrays. Loading one runs no code from it."""
