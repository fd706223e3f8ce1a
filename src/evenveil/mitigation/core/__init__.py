"""What the mitigations share."""
