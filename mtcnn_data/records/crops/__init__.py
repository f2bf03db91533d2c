"""Crops: small squares about faces, with the targets that a detector learns."""
