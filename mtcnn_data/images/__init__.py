"""Photos to pixels: decoding, cutting and aligning."""
