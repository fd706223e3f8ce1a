"""The command line: one file a command. It parses and prints, and computes nothing."""

from evenveil.cli.app import main

__all__ = ["main"]
