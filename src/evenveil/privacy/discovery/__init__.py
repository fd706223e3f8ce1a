"""Find privately what no public schema declares: labels, groups, types and ranges."""
