"""What every estimator shares with scikit-learn's: reading its arguments, labels and state."""
