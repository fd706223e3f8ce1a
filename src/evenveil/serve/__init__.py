"""A model's decisions over HTTP. It parses and answers, and computes nothing."""
