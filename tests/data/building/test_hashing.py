import os

import pytest
from PIL import Image
from support import own_dataset, photo, rows_of, texture
from xxhash import xxh3_64_hexdigest

from mtcnn_data import UserError, build
from mtcnn_data.images.picture import LazyImage


@pytest.fixture
def bitmaps(tmp_path):
    return own_dataset(tmp_path / "set", [[f"{n}.bmp", 60, 40, 130, 120] for n in range(5)])


@pytest.fixture
def fetched(monkeypatch):
    """The names of the photos that are read."""
    names, fetch = [], LazyImage.fetch
    monkeypatch.setattr(LazyImage, "fetch", staticmethod(lambda at: names.append(os.path.basename(at)) or fetch(at)))
    return names


def test_the_manifest_has_the_digest_of_each_photos_bytes(bitmaps):
    for row in rows_of(build(bitmaps, size=12)).itertuples():
        assert row.image_digest == xxh3_64_hexdigest((bitmaps / row.image).read_bytes())


def test_an_edit_that_keeps_the_length_and_the_time_is_noticed(bitmaps):
    build(bitmaps, size=12)
    before = (bitmaps / "3.bmp").stat()
    photo(bitmaps / "3.bmp", texture(seed=3).transpose(Image.FLIP_LEFT_RIGHT))
    os.utime(bitmaps / "3.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (bitmaps / "3.bmp").stat().st_size == before.st_size
    with pytest.raises(UserError, match="the contents of the photos of labels have changed"):
        build(bitmaps, size=12)


def test_a_finished_build_reads_only_the_photos_that_were_touched(bitmaps, fetched):
    build(bitmaps, size=12, workers=1)
    fetched.clear()
    (bitmaps / "2.bmp").write_bytes((bitmaps / "2.bmp").read_bytes())
    assert [build(bitmaps, size=12, workers=1)[0].status for _ in range(2)] == ["unchanged"] * 2
    assert fetched == ["2.bmp"]


def test_a_dry_run_opens_no_photo_and_a_limit_only_its_own(tmp_path, demo, fetched):
    jpegs = own_dataset(tmp_path / "jpegs", [[f"{n}.jpg", 60, 40, 130, 120] for n in range(5)])
    assert build([jpegs, demo], size=12, dry_run=True)[0].status == "planned" and not fetched
    assert set(rows_of(build(jpegs, size=12, limit=2, workers=1))["image"]) == set(fetched) and len(set(fetched)) == 2


def test_a_cache_that_cannot_be_written_costs_only_time(bitmaps, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bitmaps / "labels.csv"))
    assert [build(bitmaps, size=12)[0].status for _ in range(2)] == ["built", "unchanged"]
