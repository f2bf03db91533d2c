import tempfile
from pathlib import Path

import numpy as np
import pytest
from datasets_on_disk import BOX, TABLE, blank, coco, only, table
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import labels

from mtcnn_data import UserError


@given(
    orientation=st.integers(1, 8),
    corner=st.tuples(st.integers(0, 30), st.integers(0, 15)),
    sides=st.tuples(st.integers(4, 30), st.integers(4, 25)),
    scale=st.sampled_from([1, 2.5]),
    as_fractions=st.booleans(),
)
def test_a_box_on_the_stored_pixels_turns_as_pillow_turns_them(orientation, corner, sides, scale, as_fractions):
    box = (*corner, corner[0] + sides[0], corner[1] + sides[1])
    stored = Image.new("L", (60, 40))
    stored.paste(255, box)
    numbers = np.divide(box, (60, 40, 60, 40)) if as_fractions else np.multiply(box, scale)
    with tempfile.TemporaryDirectory() as name:
        folder, exif = Path(name), Image.Exif()
        for image, turn in (("a.jpg", orientation), ("b.jpg", 6)):  # b.jpg shows that the labels ignore EXIF
            exif[0x0112] = turn
            stored.save(folder / image, exif=exif, quality=100)
        rows = [",".join(map(str, [image, *numbers, 60 * scale, 40 * scale])) for image in ("a.jpg", "b.jpg")]
        read = labels(table(folder / "mine.csv", *rows, header=f"{TABLE},image_width,image_height"))
        with Image.open(folder / "a.jpg") as photo:
            expected = ImageOps.exif_transpose(photo).point(lambda value: 255 * (value > 127)).getbbox()
    assert np.allclose(read["a.jpg"], [expected])


def test_a_box_on_the_upright_photo_stays(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    blank(tmp_path / "a.jpg", (500, 700), exif=exif)
    assert labels(coco(tmp_path / "sized.json", {}, width=700, height=500)) == {"a.jpg": BOX}
    assert labels(coco(tmp_path / "plain.json", {})) == {"a.jpg": BOX}


@pytest.mark.parametrize("size", [(500, 700), (1400, 500)])
def test_another_shape_than_stated_needs_the_users_word(tmp_path, size):
    blank(tmp_path / "a.jpg")
    path = coco(tmp_path / "labels.json", {"bbox": [50, 70, 100, 140]}, width=size[0], height=size[1])
    with pytest.raises(UserError, match=r"which is 700x500.*--sizes stretch"):
        labels(path)
    assert labels(path, sizes="ignore") == {"a.jpg": [[50, 70, 150, 210]]}
    stretched = np.multiply([50, 70, 150, 210], np.tile(np.divide((700, 500), size), 2))
    assert np.allclose(labels(path, sizes="stretch")["a.jpg"], [stretched])


def test_fractions_and_pixels_may_be_mixed(tmp_path):
    rows = ["a.jpg", "a.jpg,1,2,30,40", "b.jpg,0.1,0.2,0.5,0.6"]
    assert labels(table(tmp_path / "a.csv", *rows, photos=["a.jpg", "b.jpg"]))["b.jpg"] == [[70, 100, 350, 300]]


def test_labels_that_mostly_lie_outside_are_refused_unless_only_looked_at(tmp_path):
    path = table(tmp_path / "a.csv", "a.jpg,800,2,900,90", "a.jpg,90,90,9,9", "a.jpg", photos=["a.jpg"])
    with pytest.raises(UserError, match="2 of 3 boxes run backwards or lie mostly outside"):
        labels(path)
    assert "2 of 3 boxes" in only(path, strict=False).refusals[0]


def test_one_photo_of_another_shape_among_many_is_left_out(tmp_path):
    for n in range(21):
        blank(tmp_path / f"{n}.jpg", (50, 50) if n else (50, 90))
    rows = [f"{n}.jpg,1,2,30,40,50,50" for n in range(21)]
    source = only(table(tmp_path / "a.csv", *rows, header=f"{TABLE},width,height"))
    assert source.sample(0).tolist() == list(range(1, 21))
    assert [(skip.image, skip.reason) for skip in source.skipped] == [("0.jpg", "photo of another shape than stated")]
