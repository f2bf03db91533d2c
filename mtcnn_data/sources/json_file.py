"""JSON label files, which may be too large to hold in memory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from mtcnn_data.core.errors import UserError
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File

STREAMED_BYTES = 32 << 20  # parsed whole, a file takes up to ten times its length
HEAD_BYTES = 1 << 20


def head(file: File) -> str:
    """The start of a JSON file, by which its format is recognised."""
    data = file.read(HEAD_BYTES)
    return data.decode(json.detect_encoding(data), "ignore").lstrip()


class JsonFile:
    """A JSON document. A large one must be UTF-8, and is parsed again for each list that is asked for."""

    def __init__(self, file: File) -> None:
        self.file = file

    @cached_property
    def document(self) -> Any:
        """All of it."""
        return json.loads(decode(self.file.read(), self.file.url))

    def items(self, key: str = "") -> Iterator[Any]:
        """The items of the list under a top-level key, or without a key, of the document. An absent list is empty."""
        if self.file.size <= STREAMED_BYTES:
            yield from (self.document.get(key) or ()) if key else self.document
            return
        import ijson

        with self.file.open() as stream:
            stream.seek(3 if stream.read(3) == "\N{BYTE ORDER MARK}".encode() else 0)
            try:
                yield from ijson.items(stream, f"{key}.item" if key else "item", use_float=True)
            except ijson.JSONError as error:
                raise ValueError(str(error).splitlines()[0]) from None


@contextmanager
def malformed_as_error(file: File, title: str) -> Iterator[None]:
    """Turns the exceptions that a document of the wrong shape causes in its reader into one message."""
    try:
        yield
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError, OverflowError) as error:
        fault = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{file.url} is not {title}: {fault}. Export it again.") from None
