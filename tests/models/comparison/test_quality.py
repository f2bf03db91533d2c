import cv2
import numpy as np
import pytest

from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Comparer
from mtcnn_models.comparison.locate import locate
from mtcnn_models.comparison.quality import is_usable


@pytest.mark.parametrize(
    "spoil",
    [
        lambda photo: cv2.GaussianBlur(photo, (0, 0), 6),
        lambda photo: cv2.blur(photo, (31, 1)),
        lambda photo: cv2.resize(photo, (36, 36), interpolation=cv2.INTER_AREA),
        lambda photo: photo // 70,
    ],
    ids=["blurred", "smeared", "tiny", "black"],
)
def test_a_face_too_poor_to_judge_is_not_found(comparer, people, spoil):
    assert not comparer.embed(map(spoil, people[:4])).found.any()


def test_a_dark_face_is_brightened_whether_or_not_the_rest_is_dark(comparer, people):
    dark = [photo // 12 for photo in people[:4]]
    beside_a_lamp = [photo // 5 for photo in people[:4]]
    for photo in beside_a_lamp:
        photo[:40, :40] = 255
    bright = comparer.embed(people[:4]).vectors
    for photos in (dark, beside_a_lamp):
        assert (comparer.embed(photos).vectors * bright).sum(axis=1).min() > 0.93


def test_a_speckled_face_is_smoothed_and_recognised(people):
    speckled = np.where(np.random.default_rng(0).random((250, 250, 1)) < 0.3, np.uint8(255), people[0])
    assert Comparer(assume_face=True)(speckled, people[0]).same


def test_a_face_under_20_pixels_is_not_usable_however_sharp(comparer, people):
    (located,) = locate(comparer.detector, [LazyImage(people[0])])
    assert [is_usable(located._replace(face=located.face._replace(size=size))) for size in (19, 20)] == [False, True]
