import numpy as np
import pytest
import torch
from PIL import Image
from support import texture

from mtcnn_data import UserError
from mtcnn_data.images.align import TEMPLATES
from mtcnn_models.detection.faces import Faces


@pytest.fixture
def three():
    return Faces(np.arange(12.0).reshape(3, 4), np.array([0.9, 0.8, 0.7]), np.arange(30.0).reshape(3, 5, 2))


def test_length_and_truth_count_the_faces(three):
    assert [len(three[:count]) for count in range(4)] == [0, 1, 2, 3]
    assert three and not three[:0] and list(three[:0]) == []


def test_an_index_gives_one_face(three):
    for face in (three[1], three[-2], three[np.int64(1)], list(three)[1]):
        assert face.box.tolist() == [4, 5, 6, 7] and face.score == 0.8 and face.landmarks[0].tolist() == [10, 11]
    with pytest.raises(IndexError):
        three[3]


@pytest.mark.parametrize("index", [slice(None, None, 2), [0, 2], np.array([True, False, True])])
def test_slices_lists_and_masks_give_faces(three, index):
    chosen = three[index]
    assert chosen.scores.tolist() == [0.9, 0.7]
    assert chosen.boxes[:, 0].tolist() == [0, 8] and chosen.landmarks[:, 0, 0].tolist() == [0, 20]


def test_three_faces_do_not_pass_for_the_three_arrays(three):
    boxes, _, _ = three
    for use in (len, list, lambda boxes: boxes[0], lambda boxes: np.asarray(boxes, float)):
        with pytest.raises(TypeError):
            use(boxes)


@pytest.fixture
def pixels():
    return np.array(texture(300, 200))


@pytest.fixture
def two():
    """Faces whose aligned crops are the photo's pixels from (10, 20), and those from (150, 60) turned over."""
    points = 112 * TEMPLATES["arcface"].points
    landmarks = np.array([np.add(points, [10, 20]), [262, 172] - points], np.float32)
    return Faces(np.array([[40, 30, 80, 90], [100, 50, 160, 110]], np.float32), np.ones(2), landmarks)


def test_aligned_crops_put_the_landmarks_on_the_arcface_template(two, pixels):
    crops = two.crops(pixels)
    assert crops.dtype == np.uint8
    assert np.array_equal(crops, [pixels[20:132, 10:122], pixels[60:172, 150:262][::-1, ::-1]])


def test_plain_crops_are_the_squares_about_the_boxes(two, pixels):
    crops = Faces.without_landmarks(two.boxes, two.scores).crops(pixels, 60, aligned=False)
    assert np.array_equal(crops, [pixels[30:90, 30:90], pixels[50:110, 100:160]])


def test_crops_keep_the_photos_order_of_colours(two, pixels):
    rgb = two.crops(Image.fromarray(pixels))
    assert np.array_equal(two.crops(pixels[..., ::-1]), rgb[..., ::-1])
    assert np.array_equal(two.crops(torch.from_numpy(pixels).permute(2, 0, 1)), rgb)


@pytest.mark.parametrize("aligned", [True, False])
def test_no_face_gives_no_crops(two, pixels, aligned):
    crops = two[:0].crops(pixels, 50, aligned)
    assert (crops.shape, crops.dtype) == ((0, 50, 50, 3), np.uint8)


@pytest.mark.parametrize("value", [np.nan, 7])
def test_aligned_crops_need_landmarks(two, pixels, value):
    two.landmarks[1] = value
    with pytest.raises(UserError, match="aligned=False"):
        two.crops(pixels)


@pytest.mark.parametrize("size", [0, 513, 112.0, (112, 112)])
def test_a_size_that_cannot_be_cut_is_refused(two, pixels, size):
    with pytest.raises(UserError, match="from 1 to 512"):
        two.crops(pixels, size)
