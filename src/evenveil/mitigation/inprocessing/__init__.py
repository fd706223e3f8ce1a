"""Mitigations that change how a model learns."""
