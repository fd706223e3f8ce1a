"""What noise is worth in (ε, δ). This is arithmetic, and draws nothing."""
