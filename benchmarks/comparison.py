"""False matches on good and poor photos of held-out people, faces found in scenery, and the choice of face.

python benchmarks/comparison.py BIG [FIT_DIR]

With FIT_DIR it first fits the bundled FaceNet on those people, writes it there, and measures that copy.
"""

import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from common import TINY, header, row
from PIL import Image

from mtcnn_data.core.arrays import hashes
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.sources.source import read_sources
from mtcnn_models import Comparer, FaceNet
from mtcnn_models.comparison.locate import locate
from mtcnn_models.facenet.calibration import Calibration

VAL_SHARE = 0.03  # of pipelines/facenet.toml
WIDER_PHOTOS = 2 if TINY else 400
SCENERY_SIDE = 64 if TINY else 300


def shrunk(photo, scale):
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


# The photos are 178x218, and their faces about 100 px wide.
FAULTS = {
    "As they are": lambda photo: photo,
    "Upside down": lambda photo: np.rot90(photo, 2),
    "Turned a quarter": np.rot90,
    "Turned 45 degrees": lambda photo: np.array(Image.fromarray(photo).rotate(45, Image.BILINEAR)),
    "10% of the light": lambda photo: photo // 10,
    "2% of the light": lambda photo: photo // 50,
    "Blurred, deviation 2 px": lambda photo: cv2.GaussianBlur(photo, (0, 0), 2),
    "Blurred, 3 px": lambda photo: cv2.GaussianBlur(photo, (0, 0), 3),
    "Blurred, 5 px": lambda photo: cv2.GaussianBlur(photo, (0, 0), 5),
    "Smeared over 15 px": lambda photo: cv2.blur(photo, (1, 15)),
    "Faces of 25 px": lambda photo: shrunk(photo, 0.25),
    "Faces of 15 px": lambda photo: shrunk(photo, 0.15),
    "The same, enlarged again": lambda photo: cv2.resize(shrunk(photo, 0.15), photo.shape[1::-1]),
}


def held_out(folder):
    """The photos of the people whom the bundled FaceNet was not trained on, and each one's person."""
    people = sorted(path for path in folder.iterdir() if path.is_dir())
    chosen = hashes(person.name for person in people) % np.uint64(10_000) < VAL_SHARE * 10_000
    photos, labels = [], []
    for label in range(3) if TINY else np.flatnonzero(chosen):
        images = (Image.open(path) for path in sorted(people[label].iterdir()))
        for image in islice((image for image in images if image.size != (64, 64)), 2 if TINY else None):  # no crops
            photos.append(np.array(image.convert("RGB")))
            labels.append(label)
    return photos, np.array(labels)


def fit(photos, labels, folder):
    """Writes the bundled FaceNet, calibrated on every pair of these photos."""
    vectors, found = Comparer().embed(photos)
    vectors, labels = vectors[found], labels[found]
    a, b = np.triu_indices(len(labels), 1)
    net = FaceNet.load()
    net.calibration = Calibration.fit((vectors @ vectors.T)[a, b], labels[a] == labels[b])
    net.save(folder, half=True)
    print(f"Fitted on {len(labels):,} photos of {len(set(labels))} people: {len(a):,} pairs.")


def false_matches(comparer, photos, labels):
    """Each person's first photo against everyone's second. A pair without a verdict is no match."""
    _, starts, counts = np.unique(labels, return_index=True, return_counts=True)
    first, second = ([photos[start + turn] for start in starts[counts > 1]] for turn in (0, 1))
    same = np.eye(len(first), dtype=bool)
    calibration = comparer.nets["facenet"].calibration

    def matched(a, b):
        return calibration.scores(a.vectors @ b.vectors.T) > comparer.threshold

    good = comparer.embed(second)
    header("Photos", "Usable", "False matches, one photo so", "Both so", "True matches, one photo so")
    for name, fault in islice(FAULTS.items(), 2 if TINY else None):
        a, b = (comparer.embed(fault(photo) for photo in side) for side in (first, second))
        one, both = matched(a, good), matched(a, b)
        usable = np.mean([a.found, b.found])
        row(name, *(f"{share:.1%}" for share in (usable, one[~same].mean(), both[~same].mean(), one[same].mean())))


def wider(comparer, folder):
    """On train photos with one large face: is that face chosen, and is a face found in a square that misses it?"""
    (source,) = read_sources(folder, "boxes")
    rows = np.flatnonzero((source.split == 0) & (source.count == 1))
    photos = source.photos(source.sample(WIDER_PHOTOS, rows))
    rng = np.random.default_rng(0)
    outcomes, in_scenery = [], []
    for open_picture, faces in zip(photos.pictures(), photos.each_faces(), strict=True):
        picture, low, high = open_picture().decode_whole(), faces[0, :2], faces[0, 2:4]
        (located,) = locate(comparer.detector, [picture])
        if (high - low).min() >= 40 and located.picture.pixels.shape == picture.pixels.shape:  # no border trimmed
            centre = located.face.landmarks.mean(axis=0) if located.credible else None
            outcomes.append("none" if centre is None else "right" if all((low < centre) & (centre < high)) else "other")
        corners = rng.integers(0, np.maximum([picture.width, picture.height], SCENERY_SIDE + 1) - SCENERY_SIDE, (20, 2))
        for x, y in corners[((corners > high) | (corners + SCENERY_SIDE < low)).any(axis=1)][:1]:
            scenery = LazyImage(picture.pixels[y : y + SCENERY_SIDE, x : x + SCENERY_SIDE])
            in_scenery.append(comparer.embed(scenery).found[0])
    header("WIDER photos of one face", "That face chosen", "Something else", "Nothing", "Scenery", "With a usable face")
    row(len(outcomes), *map(outcomes.count, ("right", "other", "none")), len(in_scenery), int(sum(in_scenery)))


if __name__ == "__main__":
    big, weights = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None
    photos, labels = held_out(big / "identities")
    if weights:
        fit(photos, labels, weights)
    comparer = Comparer(weights)
    false_matches(comparer, photos, labels)
    wider(comparer, big / "wider")
