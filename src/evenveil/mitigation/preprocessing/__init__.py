"""Mitigations that change the rows before a model learns from them."""
