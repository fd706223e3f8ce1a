"""Audit a company's decisions while it keeps its model, and the auditor keeps its rows."""
