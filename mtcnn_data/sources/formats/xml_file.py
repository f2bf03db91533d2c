"""XML label files, parsed with entities off."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from mtcnn_data.core.errors import UserError
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.json_file import STREAMED_BYTES, malformed_as_error


@contextmanager
def malformed_xml_as_error(file: File, title: str) -> Iterator[None]:
    """Turns what a broken file, or one of the wrong shape, causes in its reader into one message."""
    with malformed_as_error(file, title):
        try:
            yield
        except DefusedXmlException:
            raise UserError(f"{file.url} declares XML entities, which are not read. Remove its DOCTYPE.") from None
        except ParseError as error:
            raise UserError(f"{file.url} is not whole XML: {error}. Mend it, or export it again.") from None


def top_elements(file: File) -> Iterator[Element]:
    """The children of a file's root, one at a time, with their tags in lower case and without a namespace.

    A small file is decoded as other label files are, since editors change an encoding and not its declaration.
    """
    is_large = file.size > STREAMED_BYTES
    with file.open() if is_large else io.StringIO(decode(file.read(), file.url).lstrip()) as stream:
        parents: list[Element] = []
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if event == "start":
                parents.append(element)
                continue
            parents.pop()
            element.tag = element.tag.rpartition("}")[2].lower()
            if len(parents) == 1:
                yield element
                parents[0].remove(element)


def text_of(element: Element, path: str) -> str:
    """The text at a path below an element, or ""."""
    return (element.findtext(path) or "").strip()


def number(text: str) -> float:
    """A number with a decimal point or, as programs write it in some locales, a decimal comma."""
    return float(text.replace(",", "."))
