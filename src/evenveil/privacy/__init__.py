"""The only package that draws privacy noise or accounts for it."""
