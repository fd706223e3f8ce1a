"""Agents for Gymnasium environments."""
