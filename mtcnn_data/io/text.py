"""Bytes to text."""

from mtcnn_data.core.errors import UserError


def decode(data: bytes, name: str) -> str:
    """A text file's content, from UTF-8, UTF-16, UTF-32 or Windows-1252. `name` is for the error message."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=10)
    # Nearly any bytes are valid Windows-1252, so valid UTF-8 must win even where the other reading looks tidier.
    text = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if text is None:
        raise UserError(f"{name} is not text that can be read. Save it as UTF-8.")
    return str(text)
