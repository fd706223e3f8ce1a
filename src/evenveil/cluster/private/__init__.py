"""Clustering under differential privacy."""
