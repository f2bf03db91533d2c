import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import UserError
from mtcnn_data.images.align import TEMPLATES, aligned, cut_face
from mtcnn_data.images.picture import LazyImage

ARCFACE = np.array([[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]])
TILTED = np.array([[80.0, 100], [118, 88], [109, 119], [94, 141], [131, 132]])  # no similarity fits these exactly


def insightface_crop(pixels, landmarks):
    """A least-squares similarity and OpenCV's warp, which puts the first pixel's centre at 0."""
    rows = [row for x, y in landmarks - 0.5 for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, across, down = np.linalg.lstsq(np.array(rows), ARCFACE.ravel())[0]
    return cv2.warpAffine(pixels, np.array([[a, -b, across], [b, a, down]]), (112, 112))


@pytest.fixture
def waves():
    y, x = np.mgrid[:200, :220]
    return (150 + 100 * np.sin(np.dstack([x, y, x + y]) / 5)).astype(np.uint8)


@given(st.sampled_from(list(TEMPLATES)), st.floats(0, 500), st.floats(0, 500), st.floats(5, 200), st.floats(-179, 179))
def test_alignment_finds_the_window_that_shows_the_template(template, x, y, side, angle):
    window = geometry.windows_at(np.array([[x, y]]), np.array([side]))
    window[:, geometry.ANGLE] = angle
    landmarks = geometry.decode_points(TEMPLATES[template].points[None], window)[0]
    assert np.allclose(aligned(landmarks, template), window)


def test_an_arcface_crop_is_the_one_that_insightface_cuts(waves):
    crop = cut_face(LazyImage(waves), 112, None, TILTED, template="arcface")
    assert np.abs(crop.astype(int) - insightface_crop(waves, TILTED)).max() <= 2  # half a pixel off gives 10 or more


@pytest.mark.parametrize("shift", [(-70, -75), (80, 50)])
def test_past_the_photo_an_arcface_crop_is_black_and_our_own_repeats_the_edge(waves, shift):
    landmarks = TILTED + shift
    expected = insightface_crop(waves, landmarks)
    crop = cut_face(LazyImage(waves), 112, None, landmarks, template="arcface")
    assert (expected == 0).mean() > 0.2
    assert (np.abs(crop.astype(int) - expected) > 2).mean() < 0.02  # OpenCV blends the pixels along the edge
    assert cut_face(LazyImage(waves), 112, None, landmarks).min() >= waves.min()


def test_an_unknown_template_is_refused(waves):
    with pytest.raises(UserError, match="Choose mtcnn or arcface"):
        cut_face(LazyImage(waves), 112, None, TILTED, template="ArcFace")
