"""Labels before a build: drawn on their photos, or written for other tools."""
