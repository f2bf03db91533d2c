import pytest
from datasets_on_disk import blank, only, table

from mtcnn_data import UserError

NAMES = [f"{n}.jpg" for n in range(25)]


def photos(folder, names=NAMES):
    for name in names:
        blank(folder / name, (50, 50))


def found(path, names, **options):
    source = only(table(path, *(f"{name},1,2,30,40" for name in names)), **options)
    return list(source.column("image"))


@pytest.mark.parametrize(
    "name",
    [
        "a b.jpg",
        "A B.png",
        "/home/al/old/day1/a b.jpg",
        "C:\\Users\\al\\day1\\a b.jpg",
        "https://example.org/day1/a%20b.jpg?size=full",
    ],
)
def test_stale_paths_lead_to_the_one_photo_that_fits(tmp_path, name):
    photos(tmp_path / "set/shots/day1", ["a b.jpg"])
    photos(tmp_path / "set/backup/day1", ["a b.jpg"])
    assert found(tmp_path / "set/labels.csv", [name]) == ["shots/day1/a b.jpg"]


def test_stale_paths_may_stand_among_sound_ones(tmp_path):
    photos(tmp_path / "set", ["a.jpg", "more/b.jpg"])
    assert found(tmp_path / "set/labels.csv", ["a.jpg", "/gone/more/b.jpg"]) == ["a.jpg", "more/b.jpg"]


@pytest.mark.parametrize("namesakes", ["set/data/0.jpg set/data/1.jpg", "0.jpg", "set/other/0.jpg"])
def test_a_namesake_does_not_replace_a_missing_photo(tmp_path, namesakes):
    photos(tmp_path / "set/images", NAMES[1:])
    photos(tmp_path, namesakes.split())
    assert found(tmp_path / "set/labels.csv", NAMES) == [f"images/{name}" for name in NAMES[1:]]


def test_a_stray_namesake_does_not_hide_a_photo(tmp_path):
    photos(tmp_path / "set/images")
    photos(tmp_path / "set", ["0.jpg"])
    assert found(tmp_path / "set/labels.csv", NAMES) == [f"images/{name}" for name in NAMES]


def test_another_listed_photo_does_not_replace_a_missing_one(tmp_path):
    photos(tmp_path)
    assert only(table(tmp_path / "labels.csv", *(f"{name},1,2,30,40" for name in [*NAMES, "0.png"]))).count.max() == 1


def test_photos_may_lie_in_two_folders(tmp_path):
    photos(tmp_path / "set", ["a.jpg", "images/b.jpg"])
    assert found(tmp_path / "set/labels.csv", ["a.jpg", "b.jpg"]) == ["a.jpg", "images/b.jpg"]


@pytest.mark.parametrize(
    ("there", "file", "names"),
    [
        (["train/1.jpg"], "test.csv", ["1.jpg"]),
        (["train/1.jpg"], "labels.csv", ["test/1.jpg"]),
        (["a/1.jpg", "b/1.jpg"], "labels.csv", ["1.jpg"]),
        (["a/1.jpg"], "labels.csv", ["/old/b/1.jpg", "/old/c/1.jpg"]),
    ],
)
def test_a_search_does_not_guess(tmp_path, there, file, names):
    photos(tmp_path / "set", there)
    with pytest.raises(UserError, match="missing or unreadable"):
        found(tmp_path / "set" / file, names)
