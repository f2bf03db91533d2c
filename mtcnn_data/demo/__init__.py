"""Drawn photos, for trying everything without a dataset."""
