"""Defaults that the command line must know without loading anything heavy."""

DEFAULT_DELTA = 1e-6
