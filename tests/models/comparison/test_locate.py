import shutil

import cv2
import numpy as np
import pytest
from support import ROOT, cli, photo, rows_of

from mtcnn_data.core import limits
from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Comparer, ONet, align
from mtcnn_models.comparison.locate import locate
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.settings import DetectSettings


class Planted:
    """A detector that sees the given (x, y, side, score) faces in the upright 600x400 picture."""

    settings = DetectSettings()

    def __init__(self, *faces):
        self.faces = np.array(faces, np.float32)

    def by_stage(self, pictures, smallest):
        (picture,) = pictures
        if picture.height > picture.width or picture.pixels[0, 0, 0] != 200:  # turned
            return [[Faces(np.empty((0, 4)), np.empty(0), np.empty((0, 5, 2)))]]
        faces = self.faces[(self.faces[:, 2] >= smallest[0])]
        centres, sides = faces[:, :2] + (picture.width - 600) / 2, faces[:, 2:3]
        boxes = np.hstack([centres - sides / 2, centres + sides / 2])
        return [[Faces(boxes, faces[:, 3], centres[:, None].repeat(5, axis=1))]]


def locate_planted(*faces, turns=0):
    pixels = np.full((400, 600, 3), 128, np.uint8)
    pixels[0, 0] = 200
    return locate(Planted(*faces), [LazyImage(np.rot90(pixels, turns))])[0]


@pytest.mark.parametrize(
    ("subject", "other"),
    [
        ((450, 120, 160, 0.99), (300, 200, 110, 0.8)),  # a weak detection on the clothes
        ((450, 120, 160, 0.99), (300, 200, 35, 0.99)),  # a passer-by in the middle
        ((300, 200, 130, 0.99), (480, 200, 170, 0.999)),  # a slightly larger neighbour
        ((330, 200, 120, 0.99), (290, 200, 120, 0.9)),
        ((300, 200, 90, 0.99), (560, 60, 105, 0.99)),  # the first pass sees only the other
    ],
)
def test_the_face_is_chosen_by_score_size_and_position(subject, other):
    assert locate_planted(other, subject).face.landmarks[0].tolist() == list(subject[:2])


def test_a_weak_detection_is_credible_only_if_it_is_large_central_and_alone():
    faces = [(300, 200, 60, 0.85), (100, 200, 150, 0.85), (300, 200, 150, 0.77), (300, 200, 150, 0.85), (9, 9, 60, 0.9)]
    assert [locate_planted(face).credible for face in faces] == [False, False, False, True, True]
    assert locate_planted(*faces[3:]).face.size == 60


def test_a_turned_face_needs_a_higher_score():
    assert [locate_planted((300, 200, 150, score), turns=2).credible for score in (0.92, 0.96)] == [False, True]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_photo_gives_the_embedding_of_the_upright_one(comparer, people, turns):
    photos = [person[:, 20:] for person in people[:3]]  # neither square nor centred
    upright = comparer.embed(photos).vectors
    turned = comparer.embed(np.rot90(one, turns) for one in photos).vectors
    assert (upright * turned).sum(axis=1).min() > 0.98


def test_a_photo_near_the_size_limit_is_not_padded_beyond_it(comparer, people, monkeypatch):
    monkeypatch.setattr(limits, "PHOTO_PIXELS", 2000 * 2000)
    assert comparer(cv2.resize(people[0], (2000, 2000)), people[0]).cosine > 0.95


def test_the_bundled_detector_stands_in_for_one_without_landmarks(people, tmp_path, monkeypatch, caplog):
    shutil.copytree(ROOT / "tests/fixtures/v1/models", tmp_path / "boxes")  # it finds only drawn faces
    monkeypatch.setattr(ONet, "has_landmarks", False)
    assert Comparer("boxes").embed(people[:2]).found.all() and "learnt no landmarks" in caplog.text


def test_align_counts_the_photos_without_a_face(real, tmp_path):
    photo(tmp_path / "loose/none.jpg")
    for path in sorted((real / "facepoint/lfw_5590").iterdir())[:3]:
        shutil.copy(path, tmp_path / "loose")
    assert "No face was found in 1 photos" in cli("models align loose --size 64 --workers 1").stderr
    assert rows_of(align("loose", size=64)).query("not aligned")["image"].tolist() == ["none.jpg"]
