"""Ways to add up the sites' parts so that only the sum is seen."""
