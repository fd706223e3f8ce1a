"""Learn the points of a scorecard by noisy gradient descent."""
