"""Faces: one JPEG picture for each face, for face comparison."""
