from pathlib import Path

import pytest
from support import write

from mtcnn_data import UserError
from mtcnn_data.sources import folder
from mtcnn_data.sources.photo_list import photo_batches


@pytest.fixture(autouse=True, params=[6000, folder.BLOCK_BYTES])
def _blocks(request, monkeypatch):
    monkeypatch.setattr(folder, "BLOCK_BYTES", request.param)


def read(rows):
    path = write(Path.cwd() / "list.txt", "\n".join(["image x y", *rows]))
    batches = list(photo_batches(folder.Folder(path.parent.as_posix()).file(path.name), ["x", "y"]))
    return [row for batch in batches for row in zip(batch.lines, batch.names, batch.numbers.tolist(), strict=True)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("a.jpg 1 2", ("a.jpg", [1, 2])),
        ("a.jpg 1.5 25e-1", ("a.jpg", [1.5, 2.5])),
        ("a b.PNG 1 2", ("a b.PNG", [1, 2])),
        ("a.jpg 1 3000000000", ("a.jpg", [1, 3e9])),
    ],
)
def test_the_end_of_a_long_list_reads_as_its_start(row, expected):
    rows = read([row, *(f"{n}.jpg {n} -1" for n in range(999)), row])
    assert (rows[0], rows[900], rows[-1]) == ((2, *expected), (902, "899.jpg", [899, -1]), (1002, *expected))


@pytest.mark.parametrize("row", ["Total 1 2", "a.jpg 1", "a.jpg 1 x"])
def test_a_bad_row_far_down_is_named(row):
    with pytest.raises(UserError, match="line 1001"):
        read([*(f"{n}.jpg {n} -1" for n in range(999)), row])
