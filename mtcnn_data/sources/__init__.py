"""Datasets as people have them on disk, read into one annotated-photo type."""
