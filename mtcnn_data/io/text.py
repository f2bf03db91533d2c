"""Bytes to text."""

from mtcnn_data.core.errors import UserError


def decode(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=10).best()
    if text is None:
        raise UserError(f"{name} is not text that can be read. Save it as UTF-8.")
    return str(text)
