"""Tiny datasets for the tests of sources."""

import itertools
import json

from PIL import Image
from support import photo, write

from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.sources.source import read_sources

BOX = [[361, 98, 624, 437]]
MARKS = [40, 50, 70, 50, 55, 65, 45, 80, 68, 80]
TABLE = "image,x1,y1,x2,y2"
_SHADES = itertools.count(step=7)


def blank(path, size=(700, 500), **options):
    """A plain photo, of another shade than the last ones."""
    return photo(path, Image.new("L", size, next(_SHADES) % 256), **options)


def table(path, *rows, header=TABLE, photos=()):
    """A CSV, and some photos from its folder. A row that is only a name gets BOX."""
    for name in photos:
        blank(path.parent / name)
    lines = [row if "," in row else f"{row},361,98,624,437" for row in rows]
    return write(path, "\n".join([header, *lines]).lstrip())


def coco(path, *notes, categories=({"id": 1, "name": "face"},), name="a.jpg", **image):
    """COCO JSON of one photo. Annotations are of category 1 with BOX, unless they say otherwise."""
    notes = [{"image_id": 7, "category_id": 1, "bbox": [361, 98, 263, 339]} | note for note in notes]
    images = [{"id": 7, "file_name": name, **image}]
    return write(path, json.dumps({"images": images, "annotations": notes, "categories": categories}))


def only(source, need="boxes", strict=True, **settings):
    """The one source that is there."""
    (read,) = read_sources(source, need, LabelSettings(**settings), strict=strict)
    return read


def splits(source, need="boxes", **settings):
    """Each photo's stated split, by its path."""
    read = only(source, need, **settings)
    return {image: SPLITS[split] for image, split in zip(read.column("image"), read.split, strict=True)}


def wider(folder, text, name="wider_face_split/wider_face_train_bbx_gt.txt", size=(700, 500)):
    for stem in "abc":
        blank(folder / f"WIDER_train/images/0--Parade/{stem}.jpg", size)
    return write(folder / name, text)


def celeba(folder, size=(700, 500), photos="img_celeba", **lists):
    for name in ("1.jpg", "2.jpg"):
        blank(folder / photos / name, size)
    for name, text in lists.items():
        write(folder / f"{name}.txt", text)
    return folder
