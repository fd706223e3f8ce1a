"""A real federation, whose messages Flower carries."""
