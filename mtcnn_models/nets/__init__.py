"""The five models, and their weight files."""
