"""What the tests of labelling tools' formats share. Their photos are 200 by 160 pixels."""

from typing import NamedTuple

import numpy as np

from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.columns import BOX as BOX_COLUMNS
from mtcnn_data.sources.columns import FLAW, LANDMARKS
from mtcnn_data.sources.photo import OTHER_CLASS, SPLITS
from mtcnn_data.sources.source import read_sources

BOX = [80, 40, 120, 120]
FIVE = [[90, 60], [110, 60], [100, 80], [92, 100], [108, 100]]
NAMES = ["left_eye", "right_eye", "nose", "mouth_left", "mouth_right"]


class Reading(NamedTuple):
    boxes: dict
    landmarks: dict
    splits: dict
    skipped: dict
    attributes: dict
    notes: str


def read(path, **options):
    """The one source at a path, by photo."""
    (source,) = read_sources(path, "boxes", LabelSettings(**options))
    photos = source.photos()
    faces = {
        image: rows[rows[:, FLAW] != OTHER_CLASS].astype(float).round(2)
        for image, rows in zip(photos.image, photos.each_faces(), strict=True)
    }
    return Reading(
        {image: rows[:, BOX_COLUMNS].tolist() for image, rows in faces.items()},
        {
            image: [None if np.isnan(row).any() else row.reshape(5, 2).tolist() for row in rows[:, LANDMARKS]]
            for image, rows in faces.items()
        },
        {image: SPLITS[split] for image, split in zip(photos.image, source.split, strict=True)},
        {skip.image: skip.reason for skip in source.skipped},
        {name: column.to_pylist() for name, column in source.faces.attributes.items()},
        "\n".join(source.notes),
    )
