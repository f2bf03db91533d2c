"""Scores on whole photos."""
