"""Ways to make a model's decisions fair."""
