"""CelebA: in the wild or aligned, as published, as on Kaggle and as torchvision lays it out."""

from collections.abc import Iterator, Sequence
from itertools import islice

from mtcnn_data.crops.picture import photo_size
from mtcnn_data.errors import UserError
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import SPLITS, Face, Format, Photo, Reading, Skip, box_around, corners

BOXES, WILD, ALIGNED = "list_bbox_celeba", "list_landmarks_celeba", "list_landmarks_align_celeba"
PARTITION, IDENTITY = "list_eval_partition", "identity_celeba"
POINTS = [f"{p}_{axis}" for p in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"]
_COLUMNS = {
    BOXES: ["x_1", "y_1", "width", "height"],
    WILD: POINTS,
    ALIGNED: POINTS,
    PARTITION: ["partition"],
    IDENTITY: ["identity"],
}
_PHOTO_FOLDERS = ("img_celeba", "img_align_celeba", "img_align_celeba_png", "images", "")
_ALIGNED_SIZE = (178, 218)


def _stem(name: str) -> str:
    return name.rpartition(".")[0].lower()


def _by_photo(file: File | None, columns: Sequence[str]) -> dict[str, tuple[str, list[float]]]:
    """Lists are joined by the photo's name, never by line number."""
    rows: dict[str, tuple[str, list[float]]] = {}
    if file:
        sheet = file.sheet()
        for line, name, cells in sheet.photo_rows(columns):
            values = sheet.numbers(line, cells)
            if rows.setdefault(_stem(name), (name, values))[1] != values:
                raise sheet.error(line, f"{name} is listed twice, with different values. Remove one row.")
            if columns == ["partition"] and values[0] not in (0, 1, 2):
                raise sheet.error(line, "the partition must be 0 (train), 1 (val) or 2 (test).")
    return rows


def _photos(reading: Reading, only_aligned: bool) -> tuple[dict[str, File], bool]:
    """The photos by name, and whether they are the aligned ones."""
    for name in _PHOTO_FOLDERS[only_aligned:]:
        for prefix in (f"Img/{name}/{name}", f"Img/{name}", f"{name}/{name}", name):
            folder = reading.folder.folder(prefix)
            if folder and (photos := {_stem(file.name): file for file in folder.photos(depth=0)}):
                sizes = [photo_size(file.location) for file in islice(photos.values(), 9)]
                return photos, sizes.count(_ALIGNED_SIZE) > len(sizes) / 2
    raise UserError(f"{reading.folder.url} has CelebA's lists but no photos. Unpack img_celeba/ there.")


def read(reading: Reading) -> Iterator[Photo]:
    beside = [folder for prefix in ("", *FORMAT.folders) if (folder := reading.folder.folder(prefix))]
    files = [file for folder in beside for _, file in sorted(folder.files.items()) if FORMAT.claims(file)]
    lists = {_stem(file.name): file for file in files + reading.files}
    named = {_stem(file.name) for file in reading.files}
    photos, aligned = _photos(reading, only_aligned=ALIGNED in named and not named & {BOXES, WILD})

    def rows(name: str) -> dict[str, tuple[str, list[float]]]:
        return _by_photo(lists.get(name), _COLUMNS[name])

    boxes, points = {} if aligned else rows(BOXES), rows(ALIGNED if aligned else WILD)
    partition, identities = rows(PARTITION), rows(IDENTITY)
    listed = identities if reading.need == "people" else boxes or points
    if not listed:
        raise UserError(f"{reading.folder.url}: {_lack(reading, aligned)}")
    if not boxes:
        reading.role = "landmarks"
    for key in sorted((points.keys() | boxes.keys()) - listed.keys()):
        reason = "no identity listed" if reading.need == "people" else "no box listed"
        reading.skipped.append(Skip(reading.name, (points.get(key) or boxes[key])[0], -1, reason))
    for key, (name, _) in listed.items():
        if partition and key not in partition:
            reading.skipped.append(Skip(reading.name, name, -1, "no partition listed"))
            continue
        landmarks = points[key][1] if key in points else None
        box = corners(*boxes[key][1]) if key in boxes else landmarks and box_around(landmarks)
        split = SPLITS[int(partition[key][1][0])] if partition else "train"
        identity = f"{identities[key][1][0]:.0f}" if key in identities else ""
        yield Photo(name, photos.get(key), [Face(box, landmarks)] if box else [], split, identity)


def _lack(reading: Reading, aligned: bool) -> str:
    if reading.need == "people":
        return "identity_CelebA.txt is missing. Put it beside the other lists."
    if aligned:
        return (
            "these are CelebA's aligned 178x218 photos, but its boxes and list_landmarks_celeba.txt describe "
            "the in-the-wild photos. Add img_celeba/, or list_landmarks_align_celeba.txt for landmark crops."
        )
    return "the in-the-wild photos need list_bbox_celeba.txt. Put it beside the other lists."


FORMAT = Format(
    "celeba",
    claims=lambda file: _stem(file.name) in _COLUMNS,
    read=read,
    gives=("boxes", "people"),
    folders=("anno", "eval", "annotations"),
)
