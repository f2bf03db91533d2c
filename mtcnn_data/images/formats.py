"""Which files are photos."""

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif", ".jfif")


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)
