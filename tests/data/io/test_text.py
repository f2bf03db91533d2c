import pytest

from mtcnn_data.io.text import decode


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("<object><name>face 敷烦贰哼</name></object>", "utf-8"),
        ("image,x\nŁódź.jpg,1\n", "utf-8-sig"),
        ("image,x\n顔.jpg,1\n", "utf-16"),
        ("image,x\nZoë Müller.jpg,1\n", "cp1252"),
        ("", "utf-8"),
    ],
)
def test_text_reads_as_it_was_written(text, encoding):
    assert decode(text.encode(encoding), "labels") == text
