"""One release over rows that lie on several machines."""
