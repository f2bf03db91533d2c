"""Finds what is wrong in a face dataset: copies, wrong names, one person under two names, leaks and poor faces."""
