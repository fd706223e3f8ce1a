"""Policies that choose one arm a round."""
