"""Photos: one JPEG picture for each whole photo, with all its faces, for single-stage detectors."""
