"""Protocols that score and learn on ciphertexts. Whatever passes between parties is bytes."""
