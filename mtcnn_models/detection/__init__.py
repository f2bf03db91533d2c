"""Photos to faces: the cascade, and mining with it."""
