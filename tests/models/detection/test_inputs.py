import json
import os
import shutil

import fsspec
import pytest
from PIL import Image
from support import cli, photo, write

from mtcnn_models.detection import pyramid


@pytest.fixture
def good(stranger, tmp_path):
    return photo(tmp_path / "in/good.jpg", Image.fromarray(stranger(1).pixels))


@pytest.fixture
def detect(trained):
    """Gives the table's photos, and the names of what could not be read."""

    def run(*paths, status=1):
        result = cli(f"models detect --weights {trained}", *paths, status=status)
        named = [
            line.partition(" cannot be read")[0] for line in result.stderr.splitlines() if "cannot be read" in line
        ]
        return [json.loads(line)["image"] for line in result.stdout.splitlines()], sorted(
            n.split("]")[-1] for n in named
        )

    return run


def test_what_looks_like_a_photo_is_read_or_named(good, detect, tmp_path):
    for name in ("text.jpg", "deep/camera.CR2", "notes.txt", "._good.jpg"):
        write(tmp_path / "in" / name, "text")
    (tmp_path / "in/film.mp4").write_bytes(b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(99))
    shutil.copy(good, "in/no_suffix")
    Image.open(good).save("in/modern.avif")
    os.symlink("nowhere", "in/gone.jpg")
    os.symlink("loop.jpg", "in/loop.jpg")
    os.symlink("..", "in/deep/up")
    found, named = detect("in")
    assert found == ["in/good.jpg", "in/modern.avif"]
    assert named == ["in/deep/camera.CR2", "in/gone.jpg", "in/loop.jpg", "in/no_suffix", "in/text.jpg"]
    assert detect("in/no_suffix", status=0) == (["in/no_suffix"], [])


def test_a_wrong_path_does_not_stop_the_others(good, detect):
    os.mkdir("empty")
    os.symlink("loop.jpg", "loop.jpg")
    assert detect("gone.jpg", "empty", "loop.jpg", "in") == (["in/good.jpg"], ["empty", "gone.jpg", "loop.jpg"])
    assert "no photo to read" in cli("models detect gone.jpg --out t.csv", status=1).stderr
    assert not os.path.exists("t.csv")


def test_locked_photos_and_folders_are_named(good, detect, tmp_path):
    locked = [photo(tmp_path / "in/a.jpg"), photo(tmp_path / "in/b/c.jpg").parent, photo(tmp_path / "d/e.jpg").parent]
    for path in locked:
        path.chmod(0)
    try:
        if os.access(locked[0], os.R_OK):
            pytest.skip("this user can read anything")
        assert detect("d", "in") == (["in/good.jpg"], ["d", "in/a.jpg", "in/b"])
    finally:
        for path in locked:
            path.chmod(0o700)


def test_a_photo_too_large_for_the_settings_is_named(good, detect, monkeypatch, tmp_path):
    monkeypatch.setattr(pyramid, "MAX_PYRAMID_PIXELS", 100_000)
    Image.open(good).resize((800, 800)).save("in/big.jpg")
    assert detect("in") == (["in/good.jpg"], ["in/big.jpg"])


def test_a_urls_password_is_never_printed(good, trained):
    folder, memory = "memory://ann:hunter2@photos/in", fsspec.filesystem("memory")
    memory.pipe({f"{folder}/a.jpg": good.read_bytes(), f"{folder}/b.jpg": b"text", f"{folder}/c.dng": b"raw"})
    try:
        result = cli(f"models detect {folder} {folder}/gone.jpg --weights {trained}", status=1)
    finally:
        memory.rm(folder, recursive=True)
    assert json.loads(result.stdout)["image"] == "memory://photos/in/a.jpg"
    assert result.stderr.count("cannot be read") == 3 and "hunter2" not in result.output
