"""Which files are photos, going by their names."""

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".avif"),
)
UNDECODABLE_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"),  # camera raw
    *(".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
    *(".jxl", ".jxr", ".jp2", ".j2k", ".jpf", ".jpx", ".psd", ".exr", ".tga", ".pcx", ".qoi", ".dcm"),
)


def is_photo(name: str) -> bool:
    """Whether the name is that of a photo in a format that we decode."""
    return name.lower().endswith(PHOTO_SUFFIXES)


def is_undecodable_photo(name: str) -> bool:
    """Whether the name is that of a photo in a format that we do not decode, such as camera raw or JPEG XL.

    Such a file is to be named to the user, never passed over in silence. It is not damaged, and often has a JPEG twin.
    """
    return name.lower().endswith(UNDECODABLE_SUFFIXES)
